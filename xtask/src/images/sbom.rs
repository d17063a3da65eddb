//! A CycloneDX list of what is linked into a binary.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use slipway_e2e::release::Architecture;
use slipway_e2e::workspace;
use slipway_install::VERSION;

/// The workspace's crates for one target, with features as a release build unifies them.
pub(super) struct Graph {
    crates: BTreeMap<String, Crate>,
    toolchain: Vec<Value>,
}

#[derive(Default)]
struct Crate {
    licence: String,
    needs: BTreeSet<String>,
}

impl Graph {
    pub(super) fn of(architecture: Architecture) -> Result<Self> {
        let mut tree = workspace::cargo();
        tree.args([
            "tree",
            "--locked",
            "--edges=normal,no-proc-macro",
            "--prefix=depth",
            "--format=|{l}|{p}",
        ]);
        let (mut crates, mut path) = (BTreeMap::<String, Crate>::new(), Vec::<String>::new());
        for line in
            output(tree.args(["--target", &architecture.target()]))?.lines().filter(|it| !it.is_empty())
        {
            let [depth, licence, package] = line.splitn(3, '|').collect::<Vec<_>>()[..] else { continue };
            let id = package.split(' ').take(2).collect::<Vec<_>>().join("@").replace("@v", "@");
            path.truncate(depth.parse()?);
            if let Some(parent) = path.last() {
                crates.entry(parent.clone()).or_default().needs.insert(id.clone());
            }
            crates.entry(id.clone()).or_default().licence = licence.replace('/', " OR ");
            path.push(id);
        }
        let rust = output(Command::new("rustc").current_dir(workspace::root()).arg("--version"))?;
        let macros = output(Command::new(architecture.c_compiler()).args([
            "-dM",
            "-E",
            "-include",
            "features.h",
            "-xc",
            "/dev/null",
        ]))?;
        let defined = |name| {
            macros.lines().find_map(|line| line.strip_prefix(&format!("#define {name} "))).unwrap_or("0")
        };
        let toolchain = vec![
            component(
                "generic",
                &format!("rust-std@{}", rust.split(' ').nth(1).unwrap_or_default()),
                "MIT OR Apache-2.0",
            ),
            component(
                "generic",
                &format!("glibc@{}.{}", defined("__GLIBC__"), defined("__GLIBC_MINOR__")),
                "LGPL-2.1-or-later",
            ),
        ];
        Ok(Self { crates, toolchain })
    }

    pub(super) fn sbom(&self, binary: &str) -> Result<Vec<u8>> {
        let package = match binary {
            "slipway" => "cli",
            "gpu-agent" => "gpu-host",
            other => other.trim_start_matches("slipway-"),
        };
        let root = format!("slipway-{package}@{VERSION}");
        let (mut linked, mut unread) = (BTreeMap::new(), vec![&root]);
        while let Some(id) = unread.pop() {
            let found = self.crates.get(id).with_context(|| format!("cargo tree does not show {id}"))?;
            unread.extend(linked.insert(id, found).is_none().then_some(&found.needs).into_iter().flatten());
        }
        let mut application = component("cargo", &root, &linked[&root].licence);
        application["type"] = "application".into();
        let libraries =
            linked.iter().filter(|(id, _)| **id != &root).map(|(id, it)| component("cargo", id, &it.licence));
        Ok(serde_json::to_vec_pretty(&json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": { "component": application },
            "components": Vec::from_iter(libraries.chain(self.toolchain.clone())),
            "dependencies": Vec::from_iter(linked.iter().map(|(id, it)| json!({ "ref": id, "dependsOn": it.needs }))),
        }))?)
    }
}

fn component(ecosystem: &str, id: &str, licence: &str) -> Value {
    let (name, version) = id.split_once('@').unwrap_or_default();
    let purl = format!("pkg:{ecosystem}/{}", id.replace('+', "%2B"));
    json!({ "type": "library", "bom-ref": id, "name": name, "version": version, "purl": purl, "licenses": [{ "expression": licence }] })
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
