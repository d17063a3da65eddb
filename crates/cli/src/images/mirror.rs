//! What it takes to fill a mirror, and to send pulls there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::reference::{Mirror, Reference};

pub(super) const WHITE_LIST_GROUP: &str = "app.alauda.io";

/// A shell script.
pub(super) fn copy_list(images: &BTreeSet<Reference>, mirror: &Mirror, archives: &Path) -> Result<String> {
    let mut copies = BTreeMap::new();
    for image in images.iter().filter(|image| !mirror.holds(&image.to_string())) {
        let full = image.in_full();
        // skopeo takes a tag or a digest, and not both.
        let [tag, digest] = [(':', &full.tag), ('@', &full.digest)]
            .map(|(sign, part)| part.as_ref().map(|part| format!("{sign}{part}")));
        let ours =
            slipway_install::BINARIES.iter().find(|it| slipway_install::image(it) == image.to_string());
        let source = match ours {
            Some(binary) => format!("oci-archive:{}", archives.join(format!("{binary}.tar")).display()),
            None => format!("docker://{}{}", full.name(), digest.clone().or(tag.clone()).unwrap_or_default()),
        };
        let copy = format!("docker://{}{}", mirror.name_of(image), tag.or(digest).unwrap_or_default());
        if let Some(other) = copies.insert(copy.clone(), source.clone()).filter(|other| *other != source) {
            bail!(
                "{other} and {source} would both be {copy}; use one of them, or mirror them under two prefixes"
            );
        }
    }
    let line = |(copy, source): (&String, &String)| {
        format!("skopeo copy --all --preserve-digests {} {}\n", quoted(source), quoted(copy))
    };
    Ok(["set -e\n".to_owned()].into_iter().chain(copies.iter().map(line)).collect())
}

fn quoted(word: &str) -> String {
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "/:@._-".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// Adds to the one that is given, if one is.
pub(super) fn white_list(images: &BTreeSet<Reference>, mirror: &Mirror, given: &[Value]) -> Result<Value> {
    let given: Vec<_> = given.iter().filter(|it| it["kind"] == "ImageWhiteList").collect();
    ensure!(
        given.len() < 2,
        "there are {} ImageWhiteLists in the files; give the one to add to",
        given.len()
    );
    let metadata = json!({ "name": "slipway", "namespace": "cpaas-system" });
    let new = json!({ "apiVersion": format!("{WHITE_LIST_GROUP}/v1alpha1"), "kind": "ImageWhiteList", "metadata": metadata });
    let mut list = given.first().map_or(new, |it| (*it).clone());
    ensure!(list["spec"].is_null() || list["spec"].is_object(), "the ImageWhiteList's spec must be a map");
    let mut add = |field: &str, key: Option<&str>, entry: Value| {
        let mut entries = list["spec"][field].as_array().cloned().unwrap_or_default();
        let is_same = |other: &Value| key.map_or(*other == entry, |key| other[key] == entry[key]);
        if !entries.iter().any(is_same) {
            entries.push(entry);
        }
        list["spec"][field] = entries.into();
    };
    for image in images {
        add("repoList", None, image.to_string().into());
        add("repoList", None, image.in_full().to_string().into());
        if image.registry.is_some() && !mirror.holds(&image.to_string()) {
            let (rest, kept) = match (&image.tag, &image.digest) {
                (Some(_), _) => (":(.*)", ":${1}"),
                (None, Some(_)) => ("@(.*)", "@${1}"),
                (None, None) => ("", ""),
            };
            let name = image.name().replace('.', r"\.").replace('[', r"\[").replace(']', r"\]");
            let rule = json!({ "regexp": format!("^{name}{rest}$"), "replacement": format!("{}{kept}", mirror.name_of(image)) });
            add("rewriteRules", Some("regexp"), rule);
        }
    }
    Ok(list)
}
