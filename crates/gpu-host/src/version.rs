/// A dotted number, compared part by part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 4]);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = [0; 4];
        for (index, part) in text.split('.').enumerate() {
            *parts.get_mut(index)? = part.parse().ok()?;
        }
        Some(Self(parts))
    }

    /// The first word in `text` that is a number with a dot in it.
    pub fn find(text: &str) -> Option<&str> {
        text.split(|c: char| c.is_whitespace() || "=:,()\"v-+".contains(c))
            .find(|word| word.contains('.') && Self::parse(word).is_some())
    }

    pub fn major(self) -> u32 {
        self.0[0]
    }

    pub fn minor(self) -> u32 {
        self.0[1]
    }
}

/// The first branch of NVIDIA's driver that supports a major version of CUDA.
pub fn driver_for_cuda(major: u32) -> Option<u32> {
    [(11, 450), (12, 525), (13, 580)].into_iter().find(|(cuda, _)| *cuda == major).map(|(_, driver)| driver)
}
