//! What users build or download, each built afresh. Run by `cargo xtask test --shipped`.

use slipway_e2e::Operator;
use slipway_e2e::install::Vllm;
use slipway_e2e::process::Scratch;
use slipway_e2e::release::{Architecture, OPT_IN, cargo_home};

use super::*;
use crate::real_vllm::{assert_answers_the_question, wait_until_serving, with_model};

const PACKAGES: [&str; 6] = [
    "slipway-cli",
    "slipway-vllm-controller",
    "slipway-infernex-controller",
    "slipway-gpu-controller",
    "slipway-gpu-host",
    "slipway-router",
];

fn is_asked_for() -> bool {
    let is_set = std::env::var_os(OPT_IN).is_some();
    if !is_set {
        slipway_testing::opt_out("run `cargo xtask test --shipped`");
    }
    is_set
}

/// Installs the CRDs by this `slipway`, and serves real vLLM by this controller.
fn serve_with(programs: &Path) {
    let lab = lab(Options { is_bare: true, ..Options::default() });
    lab.apply(&output(Command::new(programs.join("slipway")).arg("crds")).unwrap()).unwrap();
    for file in ["00-namespace.yaml", "vllm-controller-rbac.yaml"] {
        apply_all(&lab, &read(&workspace::root().join("deploy/manifests").join(file)), &[]).unwrap();
    }
    lab.install_crds(&[]).unwrap();
    let _controller = Operator::with_binary(&lab, "vllm-controller", programs.join("vllm-controller"))
        .unwrap()
        .start()
        .unwrap();
    let (tenant, spec) = with_model(&lab, &Vllm::install().unwrap());
    tenant.declare(spec);
    wait_until_serving(&tenant);
    assert_answers_the_question(&tenant.engine());
}

/// Each package alone, so that none leans on a feature that another turns on.
fn cargo_install(scratch: &Scratch, source: impl Fn(&str) -> Vec<String>) {
    for package in PACKAGES {
        let mut cargo = workspace::cargo();
        cargo
            .current_dir(scratch.path())
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .args(["install", "--locked", "--debug", "--root=."]);
        output(
            cargo.arg("--target-dir").arg(workspace::target_folder().join("installed")).args(source(package)),
        )
        .unwrap();
    }
    serve_with(&scratch.path().join("bin"));
}

#[test]
#[ignore = "builds everything again"]
fn cargo_installs_from_git() {
    if is_asked_for() {
        let url = format!("--git=file://{}", workspace::root().display());
        cargo_install(&Scratch::new().unwrap(), |package| vec![url.clone(), package.to_owned()]);
    }
}

/// A folder of the unpacked packages and of their dependencies stands in for the registry.
#[test]
#[ignore = "builds everything again"]
fn cargo_installs_from_the_packages() {
    if !is_asked_for() {
        return;
    }
    let (scratch, version) = (Scratch::new().unwrap(), env!("CARGO_PKG_VERSION"));
    let registry = scratch.path().join("registry");
    let config = output(workspace::cargo().args(["vendor", "--locked"]).arg(&registry)).unwrap();
    scratch.write("config.toml", config).unwrap();
    output(
        workspace::cargo()
            .args(["package", "--locked", "--no-verify", "--allow-dirty", "--target-dir"])
            .arg(scratch.path()),
    )
    .unwrap();
    let files = std::fs::read_dir(scratch.path().join("package")).unwrap().map(|entry| entry.unwrap().path());
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "crate")) {
        output(Command::new("tar").arg("-xf").arg(&file).arg("-C").arg(&registry)).unwrap();
        let sum = output(Command::new("sha256sum").arg(&file)).unwrap();
        let record = json!({ "files": {}, "package": sum[..64] }).to_string();
        std::fs::write(registry.join(file.file_stem().unwrap()).join(".cargo-checksum.json"), record)
            .unwrap();
    }
    let config = format!("--config={}", scratch.path().join("config.toml").display());
    cargo_install(&scratch, |package| vec![config.clone(), format!("{package}@{version}")]);
}

#[test]
#[ignore = "builds for both architectures, and needs qemu-user"]
fn the_images_come_out_the_same_and_the_other_architectures_binaries_serve() {
    if !is_asked_for() {
        return;
    }
    let scratch = Scratch::new().unwrap();
    let [first, second] = ["first", "second"].map(|name| {
        let printed = output(xtask().args(["images", "--out"]).arg(scratch.path().join(name))).unwrap();
        Vec::from_iter(printed.lines().map(|line| line.split(' ').next().unwrap().to_owned()))
    });
    assert_eq!((first.len(), &first), (6, &second));

    let other = Architecture::ALL.into_iter().find(|it| *it != Architecture::HOST).unwrap();
    for name in CONTROLLERS.into_iter().chain(["gpu-agent", "slipway-router", "slipway"]) {
        let folder = scratch.path().join("unpacked").join(name);
        std::fs::create_dir_all(&folder).unwrap();
        let unpack =
            |file: PathBuf| output(Command::new("tar").arg("-xf").arg(file).arg("-C").arg(&folder)).unwrap();
        let blob = |entry: &Value| folder.join("blobs").join(text(&entry["digest"]).replace(':', "/"));
        unpack(scratch.path().join(format!("first/{name}.tar")));
        let index = read(&blob(&read(&folder.join("index.json"))[0]["manifests"][0])).remove(0);
        let entry = items(&index["manifests"])
            .iter()
            .find(|it| it["platform"]["architecture"] == other.name())
            .unwrap();
        unpack(blob(&read(&blob(entry))[0]["layers"][0]));
        assert_has(
            &std::fs::read_to_string(folder.join("usr/share/doc/slipway/sbom.cdx.json")).unwrap(),
            &["pkg:cargo/tokio@", "glibc"],
        );

        let program = folder.join("usr/local/bin").join(name);
        let (home, cache) = (std::env::home_dir().unwrap(), slipway_e2e::install::cache().unwrap());
        for place in [workspace::root().to_owned(), cargo_home().unwrap(), home.join(".rustup"), cache] {
            let found = output(Command::new("grep").arg("-cF").arg(&place).arg(&program));
            assert!(found.is_err(), "{name} has {} in it", place.display());
        }
        let emulator =
            slipway_e2e::process::on_path(&format!("qemu-{}", other.processor())).expect("install qemu-user");
        let wrapper = scratch
            .write(name, format!("#!/bin/sh\nexec {} {} \"$@\"\n", emulator.display(), program.display()))
            .unwrap();
        std::fs::set_permissions(&wrapper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        assert_eq!(
            output(Command::new(wrapper).arg("--version")).unwrap().trim(),
            format!("{name} {}", env!("CARGO_PKG_VERSION"))
        );
    }
    serve_with(scratch.path());
}
