//! The output of `nvidia-smi -q -x`. Any element may be absent or `N/A`.

mod runner;

pub use runner::{Program, Runner, TIMEOUT, locate};

use roxmltree::{Document, Node, ParsingOptions};
use slipway_api::gpu::Gpu;

const ROOT: &str = "<nvidia_smi_log";
/// Real output nests seven deep. The parser recurses.
const MOST_DEPTH: usize = 64;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Smi {
    #[default]
    NotRun,
    TimedOut,
    /// With what it said.
    Failed(String),
    /// With why.
    Unreadable(String),
    Read(Listing),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub driver_version: Option<String>,
    pub cuda_version: Option<String>,
    pub cards: Vec<Card>,
    /// What it said, if it exited with an error all the same.
    pub complaint: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Card {
    pub gpu: Gpu,
    /// Its UUID, or else its PCI address.
    pub id: String,
    /// Counters above zero that it cannot mend itself, by name.
    pub uncorrectable: Vec<(String, u64)>,
    pub remap_failed: bool,
    pub remap_pending: bool,
    /// The element that asks for a reset, and what it says.
    pub recovery: Option<String>,
    pub fabric_state: Option<String>,
    pub mig_is_empty: bool,
}

impl Smi {
    pub fn parse(output: &str) -> Self {
        let output = output.trim_start_matches('\u{feff}').trim();
        // Warnings may come before or after, and the DTD is of no use.
        let Some(xml) = output.find(ROOT).map(|start| &output[start..]) else {
            return match output {
                "" => Self::Unreadable("it is empty".to_owned()),
                _ if output.starts_with('<') => Self::Unreadable("it has no <nvidia_smi_log>".to_owned()),
                _ if output.contains("NVSMI LOG") || output.contains("+-----") => {
                    Self::Unreadable("it is text, not the XML of nvidia-smi -q -x".to_owned())
                }
                _ => Self::Failed(format!("{output:.300}")),
            };
        };
        let xml = xml.split_inclusive("</nvidia_smi_log>").next().unwrap_or(xml);
        if is_too_deep(xml) {
            return Self::Unreadable(format!("it nests more than {MOST_DEPTH} deep"));
        }
        match Document::parse_with_options(xml, ParsingOptions::default()) {
            Ok(document) => {
                let log = document.root_element();
                let cards = log.children().filter(|node| node.has_tag_name("gpu")).map(card).collect();
                Self::Read(Listing {
                    driver_version: text(log, "driver_version"),
                    cuda_version: text(log, "cuda_version"),
                    cards,
                    complaint: None,
                })
            }
            Err(error) => Self::Unreadable(format!("its XML is broken: {error}")),
        }
    }

    pub fn listing(&self) -> Option<&Listing> {
        if let Self::Read(listing) = self { Some(listing) } else { None }
    }
}

fn is_too_deep(xml: &str) -> bool {
    let mut depth = 0usize;
    xml.split('<').skip(1).any(|tag| {
        let is_whole =
            tag.starts_with(['!', '?']) || tag.split('>').next().is_some_and(|tag| tag.ends_with('/'));
        depth = if tag.starts_with('/') { depth.saturating_sub(1) } else { depth + usize::from(!is_whole) };
        depth > MOST_DEPTH
    })
}

fn card(node: Node<'_, '_>) -> Card {
    let mut gpu = Gpu::default();
    (gpu.name, gpu.uuid) = (text(node, "product_name"), text(node, "uuid"));
    gpu.memory_bytes = text(node, "fb_memory_usage/total").and_then(|size| bytes(&size));
    let says = |path: &str, word: &str| text(node, path).is_some_and(|text| text.eq_ignore_ascii_case(word));
    let remaps_rows = text(node, "remapped_rows/remapped_row_pending").is_some();

    let counters =
        element(node, "ecc_errors/volatile").into_iter().flat_map(|volatile| volatile.descendants());
    let counters = counters.filter_map(|counter| {
        let name = match counter.tag_name().name() {
            "total" if counter.parent()?.has_tag_name("double_bit") => "double_bit/total",
            name => name.contains("uncorrectable").then_some(name)?,
        };
        Some((name.to_owned(), counter.text()?.trim().parse().ok().filter(|count| *count > 0)?))
    });
    let (mended, uncorrectable): (Vec<_>, Vec<_>) =
        counters.partition(|(name, _)| remaps_rows && name == "dram_uncorrectable");

    let action = text(node, "gpu_recovery_action")
        .filter(|action| !action.eq_ignore_ascii_case("None") && !action.contains("deprecated"));
    let reset = (says("gpu_reset_status/reset_required", "Yes") || says("reset_required", "Yes"))
        .then(|| "reset_required is Yes".to_owned());
    Card {
        id: gpu.uuid.clone().or(node.attribute("id").map(String::from)).unwrap_or("a GPU".to_owned()),
        gpu,
        uncorrectable,
        remap_failed: says("remapped_rows/remapped_row_failure", "Yes"),
        remap_pending: says("remapped_rows/remapped_row_pending", "Yes") || !mended.is_empty(),
        recovery: reset.or(action.map(|action| format!("gpu_recovery_action is {action}"))),
        fabric_state: text(node, "fabric/state"),
        mig_is_empty: says("mig_mode/current_mig", "Enabled")
            && element(node, "mig_devices/mig_device").is_none(),
    }
}

fn element<'a, 'text>(from: Node<'a, 'text>, path: &str) -> Option<Node<'a, 'text>> {
    path.split('/').try_fold(from, |node, name| node.children().find(|child| child.has_tag_name(name)))
}

fn text(from: Node<'_, '_>, path: &str) -> Option<String> {
    let text = element(from, path)?.text()?.trim();
    (!text.is_empty() && text.trim_matches(['[', ']']) != "N/A")
        .then(|| format!("{text:.100}").replace(char::is_control, " "))
}

fn bytes(size: &str) -> Option<i64> {
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit())?);
    // Old drivers wrote MB for the same number.
    let shift = [("KiB", 10), ("MiB", 20), ("MB", 20), ("GiB", 30)]
        .into_iter()
        .find(|(name, _)| *name == unit.trim())?
        .1;
    number.parse::<i64>().ok()?.checked_mul(1 << shift)
}
