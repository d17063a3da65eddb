//! The demo on a cluster that the user names. Every request goes by a kubeconfig that has only that context.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};
use slipway_e2e::install::{self, MODEL_ID, Progress};
use slipway_e2e::process::{Process, Scratch};
use slipway_e2e::real_model::MODEL_NAME;
use slipway_e2e::workspace::{self, Profile};
use slipway_e2e::{runtime, wait_for};

use crate::demo::{NAME, QUESTION};

const GPU: &str = "nvidia.com/gpu";
const CRD: &str = "vllmservices.aiinfra.example.com";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Instead, run it on this context of your kubeconfig, in a new namespace that is deleted afterwards.
    #[arg(long, value_name = "NAME", conflicts_with_all = ["gpu", "stack"])]
    pub context: Option<String>,
    /// vLLM's image. By default its own, for a GPU if a node has one and otherwise for the CPU.
    #[arg(long, requires = "context")]
    image: Option<String>,
    /// The model, if the cluster cannot download this one.
    #[arg(long, requires = "context", default_value = MODEL_ID)]
    model: String,
}

struct Cluster {
    kubectl: PathBuf,
    kubeconfig: PathBuf,
    scratch: Scratch,
}

pub(crate) fn run(context: &str, flags: &Flags, once: bool) -> Result<()> {
    let cluster = Cluster::named(context)?;
    let nodes = cluster.get(&["nodes"])?;
    let has_gpu =
        items(&nodes).any(|node| node["status"]["allocatable"][GPU].as_str().is_some_and(|it| it != "0"));
    if cluster.kubectl(&["get", "crd", CRD, "--ignore-not-found", "--output=name"])?.is_empty() {
        println!("Installing the CRD {CRD}. It stays afterwards.");
        let file = workspace::root().join("deploy/crds/aiinfra.example.com_vllmservices.yaml");
        cluster.kubectl(&["create", &format!("--filename={}", file.display())])?;
        wait_for("the CRD", || cluster.get(&[CRD]))?;
    }
    let ours = "--selector=app.kubernetes.io/name=vllm-controller,app.kubernetes.io/part-of=slipway";
    let is_installed = items(&cluster.get(&["deployments", "--all-namespaces", ours])?).next().is_some();
    let controller =
        (!is_installed).then(|| workspace::binary("vllm-controller", Profile::Debug)).transpose()?;

    let stop = runtime().spawn(runtime().block_on(async { slipway_process::shutdown_signal() })?);
    let namespace =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "generateName": "slipway-demo-" } });
    let namespace = cluster.create(&namespace)?;
    println!("Made the namespace {namespace} in the context {context}.");
    let demo = || {
        let mut controller =
            controller.map(|binary| cluster.start_controller(binary, &namespace)).transpose()?;
        let service = service(flags, has_gpu, &namespace);
        println!("\n$ kubectl create -f - <<EOF\n{}EOF", serde_saphyr::to_string(&service)?);
        cluster.create(&service)?;
        let mut progress = Progress::new("Waiting for the model; Ctrl-C gives up");
        loop {
            ensure!(!stop.is_finished(), "interrupted");
            controller.iter_mut().try_for_each(Process::check)?;
            let status = cluster.get(&[CRD, NAME, "--namespace", &namespace])?["status"].take();
            let holds = |name| {
                status["conditions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .any(|it| it["type"] == name && it["status"] == "True")
            };
            let message = status["message"].as_str().unwrap_or("no controller has seen it yet");
            ensure!(!holds("Stalled"), "{message}");
            if holds("Ready") {
                break progress.done();
            }
            (0..6).for_each(|_| progress.tick(message));
        }
        println!("\n  user: {QUESTION}\n  {MODEL_NAME}: {}\n", cluster.ask(&namespace)?);
        if !once {
            println!(
                "Go on with: kubectl --context {context:?} -n {namespace} port-forward service/{NAME} 8000\nCtrl-C removes it."
            );
            runtime().block_on(stop)?;
        }
        Ok(())
    };
    let result = demo();
    print!("{}", cluster.kubectl(&["delete", "namespace", &namespace, "--wait=false"])?);
    result
}

fn service(flags: &Flags, has_gpu: bool, namespace: &str) -> Value {
    let image = format!("vllm/vllm-openai{}:v0.32.0", if has_gpu { "" } else { "-cpu" });
    let mut spec = json!({
        "image": flags.image.as_ref().unwrap_or(&image),
        "modelName": MODEL_NAME,
        "modelPath": flags.model,
        "resources": { "requests": { "cpu": 1, "memory": "4Gi" } },
        "engineArgs": { "maxModelLen": 2048 },
        "extraArgs": ["--enforce-eager"],
    });
    match has_gpu {
        true => spec["resources"]["limits"] = json!({ GPU: 1 }),
        false => spec["env"] = json!([{ "name": "VLLM_CPU_KVCACHE_SPACE", "value": "1" }]),
    }
    json!({ "apiVersion": "aiinfra.example.com/v1alpha1", "kind": "VLLMService", "metadata": { "name": NAME, "namespace": namespace }, "spec": spec })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().into_iter().flatten()
}

impl Cluster {
    fn named(context: &str) -> Result<Self> {
        let theirs = Kubeconfig::read().context("cannot read your kubeconfig")?;
        let names: Vec<_> = theirs.contexts.iter().map(|it| it.name.as_str()).collect();
        ensure!(
            !context.is_empty() && names.contains(&context),
            "your kubeconfig has no context {context:?}; it has {}",
            names.join(", ")
        );
        let kubectl = slipway_e2e::process::on_path("kubectl")
            .map_or_else(|| install::KUBERNETES.program("kubectl"), Ok)?;
        let view = Command::new(&kubectl)
            .args(["config", "view", "--minify", "--flatten"])
            .arg(format!("--context={context}"))
            .output()?;
        ensure!(view.status.success(), "{}", String::from_utf8_lossy(&view.stderr));
        let scratch = Scratch::new()?;
        let kubeconfig = scratch.write("private/kubeconfig", "")?;
        std::fs::set_permissions(&kubeconfig, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        std::fs::write(&kubeconfig, view.stdout)?;
        Ok(Self { kubectl, kubeconfig, scratch })
    }

    /// Without the variables of a pod, so that nothing falls back to the cluster that we may be in.
    fn command(&self, program: &PathBuf) -> Command {
        let mut command = Command::new(program);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env_remove("KUBERNETES_MASTER");
        command
    }

    fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(&self.kubectl).args(arguments).output()?;
        if !output.status.success() {
            bail!("kubectl {}: {}", arguments.join(" "), String::from_utf8_lossy(&output.stderr));
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    fn get(&self, what: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.kubectl(&[&["get", "--output=json"], what].concat())?)?)
    }

    /// Gives its name.
    fn create(&self, object: &Value) -> Result<String> {
        let file = self.scratch.write("object.json", object.to_string())?;
        self.kubectl(&[
            "create",
            &format!("--filename={}", file.display()),
            "--output=jsonpath={.metadata.name}",
        ])
    }

    fn start_controller(&self, binary: PathBuf, namespace: &str) -> Result<Process> {
        println!("Slipway is not installed there, so its controller runs here, for that namespace alone.");
        let flags = [
            "--leader-elect=false",
            "--admin-addr=127.0.0.1:0",
            "--stall-timeout=0",
            "--watch-namespace",
            namespace,
        ];
        Process::start(self.command(&binary).args(flags), &self.scratch.path().join("vllm-controller.log"))
    }

    /// Through the API server, as the Service's address may be out of reach.
    fn ask(&self, namespace: &str) -> Result<String> {
        let question = json!({ "model": MODEL_NAME, "messages": [{ "role": "user", "content": QUESTION }], "max_tokens": 48, "temperature": 0 });
        let path = format!("/api/v1/namespaces/{namespace}/services/{NAME}:http/proxy/v1/chat/completions");
        let answer: Value = slipway_e2e::wait_up_to(Duration::from_secs(60), "an answer", || {
            runtime().block_on(async {
                let config = Config::from_custom_kubeconfig(
                    Kubeconfig::read_from(&self.kubeconfig)?,
                    &KubeConfigOptions::default(),
                )
                .await?;
                let request = http::Request::post(&path)
                    .header("content-type", "application/json")
                    .body(question.to_string().into())?;
                Ok(Client::try_from(config)?.request(request).await?)
            })
        })?;
        Ok(answer["choices"][0]["message"]["content"].as_str().context("the answer has no text")?.to_owned())
    }
}
