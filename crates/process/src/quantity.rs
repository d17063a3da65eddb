//! Kubernetes quantities, such as `500m` and `8Gi`, read as values.

/// Far longer than any real quantity. The API server has no such limit, and a long one ties it up.
const MAX_LENGTH: usize = 40;
const MAX_EXPONENT: i32 = 18;

/// Why a text is not a usable quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Invalid {
    /// A number with a unit that Kubernetes spells otherwise, as in `16GB`.
    #[error("has a unit that Kubernetes does not know")]
    Unit {
        /// The same amount, as Kubernetes spells it.
        instead: String,
    },
    /// Not a number with an optional unit.
    #[error("is not a quantity")]
    Malformed,
    /// Below zero.
    #[error("is negative")]
    Negative,
    /// Too long, too large, or with an absurd exponent.
    #[error("is out of range")]
    OutOfRange,
}

impl Invalid {
    /// What to write instead.
    pub fn fix(&self) -> String {
        match self {
            Self::Unit { instead } => format!("write {instead}"),
            _ => "write an amount such as 2, 0.5, 500m or 8Gi".to_owned(),
        }
    }
}

/// The value in thousandths, rounded up as the API server rounds resources.
///
/// ```
/// # use slipway_process::quantity::millis;
/// assert_eq!(millis("0.5"), millis("500m"));
/// ```
pub fn millis(text: &str) -> Result<u128, Invalid> {
    if text.len() > MAX_LENGTH {
        return Err(Invalid::OutOfRange);
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.len() + fraction.len() == 0 || fraction.contains('.') {
        return Err(Invalid::Malformed);
    }
    let (binary_power, decimal_power) = scale(number, suffix)?;
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| Invalid::OutOfRange)?;
    if text.starts_with('-') && digits != 0 {
        return Err(Invalid::Negative);
    }
    let shift = decimal_power + 3 - fraction.len() as i32;
    let scaled = digits.checked_mul(1 << binary_power).zip(10u128.checked_pow(shift.unsigned_abs()));
    scaled
        .and_then(|(value, ten)| if shift < 0 { Some(value.div_ceil(ten)) } else { value.checked_mul(ten) })
        .filter(|value| value / 1000 <= i64::MAX as u128)
        .ok_or(Invalid::OutOfRange)
}

/// Whether, in Kubernetes' own kinds, the field `name` of the field `parent` holds a quantity.
pub fn is_field(parent: &str, name: &str) -> bool {
    matches!(parent, "limits" | "requests" | "overhead")
        || matches!(name, "sizeLimit" | "divisor" | "averageValue")
}

/// The powers of two and of ten that a suffix stands for.
fn scale(number: &str, suffix: &str) -> Result<(u32, i32), Invalid> {
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some(step) = BINARY.iter().position(|unit| *unit == suffix) {
        return Ok((10 * (step as u32 + 1), 0));
    }
    if let Some(step) = DECIMAL.iter().position(|unit| *unit == suffix) {
        return Ok((0, 3 * step as i32 - 9));
    }
    if let Some(exponent) = suffix.strip_prefix(['e', 'E']) {
        let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            let power = exponent.parse().ok().filter(|power| (-MAX_EXPONENT..=MAX_EXPONENT).contains(power));
            return power.map(|power| (0, power)).ok_or(Invalid::OutOfRange);
        }
    }
    let spoken = suffix.trim().to_ascii_uppercase();
    let letter = spoken.trim_end_matches('B').trim_end_matches('I');
    Err(match BINARY[..4].iter().find(|unit| unit[..1] == *letter) {
        Some(unit) => Invalid::Unit { instead: format!("{number}{unit}") },
        None => Invalid::Malformed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_give_their_values() {
        let gib = 1000 << 30;
        for (text, value) in [
            ("2", 2000),
            ("+2.", 2000),
            (".5", 500),
            ("500m", 500),
            ("8Gi", 8 * gib),
            ("1.5Gi", gib * 3 / 2),
            ("6k", 6_000_000),
            ("1e3", 1_000_000),
            ("1E-2", 10),
            ("1E", 10u128.pow(21)),
            ("100u", 1),
            ("-0", 0),
        ] {
            assert_eq!(millis(text), Ok(value), "{text}");
        }
    }

    #[test]
    fn everyday_units_get_the_kubernetes_spelling() {
        for text in ["16GB", "16gb", "16 GiB", "16g", "16gi", "16 Gi"] {
            assert_eq!(millis(text).unwrap_err().fix(), "write 16Gi", "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", ".", "Gi", "two", "1.2.3", "1e1.5", "1e", " 1", "1,5", "١"] {
            assert_eq!(millis(text), Err(Invalid::Malformed), "{text}");
        }
        for text in ["1e999999999999", "1e-2147483648", "1e19", "99Ei", &"9".repeat(40), &"0".repeat(9000)] {
            assert_eq!(millis(text), Err(Invalid::OutOfRange), "{text}");
        }
        assert_eq!(millis("-1"), Err(Invalid::Negative));
    }
}
