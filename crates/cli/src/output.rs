use anyhow::Result;
use serde::Serialize;

/// What a command prints, and whether it exits 0 or 1.
pub(crate) struct Answer {
    pub text: String,
    pub is_well: bool,
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self { text, is_well: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Yaml,
    Json,
}

impl Format {
    pub(crate) fn of(self, value: &impl Serialize) -> Result<String> {
        Ok(match self {
            Self::Yaml => serde_saphyr::to_string(value)?,
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
        })
    }

    /// YAML documents, or a JSON List.
    pub(crate) fn of_objects(self, objects: &[impl Serialize]) -> Result<String> {
        match self {
            Self::Json => {
                self.of(&serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": objects }))
            }
            Self::Yaml => Ok(objects.iter().map(|it| self.of(it)).collect::<Result<Vec<_>>>()?.join("---\n")),
        }
    }
}

/// Columns of left-aligned text. Control characters are blanked, as cells may quote a manifest.
pub(crate) fn table<const COLUMNS: usize>(
    header: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [usize; COLUMNS] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count().min(80)).max().unwrap_or(0)
    });
    let line = |row: &[String; COLUMNS]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{:width$}", cell.replace(char::is_control, " ")))
            .collect();
        format!("{}\n", cells.join("   ").trim_end())
    };
    rows.iter().map(line).collect()
}
