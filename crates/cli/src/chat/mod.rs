//! `slipway chat`. It finds the `target`'s pod, opens a `tunnel` to it, and prints the `answer` as it comes.

mod answer;
mod target;
mod tunnel;

use std::io::IsTerminal;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::StatusCode;
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::{Connection, block_on, text};
use crate::listing::Kind;
use crate::manifest::read_text;
use crate::output::printable;
use target::Target;
use tunnel::Refusal;

const MAX_PROMPT_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A VLLMService, an InferNexService or a ModelGateway. Write KIND/NAME if two have the name.
    name: String,
    /// The message. Without one it is standard input, or on a terminal a conversation.
    prompt: Vec<String>,
    /// The context's namespace by default.
    #[arg(short, long)]
    namespace: Option<String>,
    /// Which of a gateway's models, or of a service's adapters.
    #[arg(short, long)]
    model: Option<String>,
    /// A system message to put first.
    #[arg(long, value_name = "TEXT")]
    system: Option<String>,
    /// The most tokens in each answer. The engine's own limit by default.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_tokens: Option<u32>,
    /// A tenant's key. A service's own key is read from its Secret by default.
    #[arg(long, value_name = "KEY", env = "SLIPWAY_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
enum Message {
    System(String),
    User(String),
    Assistant(String),
}

struct Conversation {
    target: Target,
    model: String,
    max_tokens: Option<u32>,
    messages: Vec<Message>,
}

pub(crate) fn run(flags: &Flags) -> Result<String> {
    let prompt = match (flags.prompt.is_empty(), std::io::stdin().is_terminal()) {
        (false, _) => Some(flags.prompt.join(" ")),
        (true, false) => {
            Some(read_text(Path::new("-"), MAX_PROMPT_BYTES).context("cannot read standard input")?)
        }
        (true, true) => None,
    };
    ensure!(
        prompt.as_ref().is_none_or(|prompt| !prompt.trim().is_empty()),
        "the message is empty; write it after the name, or on standard input"
    );
    block_on(async {
        let key = flags.api_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let target = Target::find(&flags.connection, flags.namespace.as_deref(), &flags.name, key).await?;
        let model = match flags.model.clone().or(target.model.clone()) {
            Some(model) => model,
            None => only_model(&target).await?,
        };
        let messages = Vec::from_iter(flags.system.clone().map(Message::System));
        let mut conversation = Conversation { target, model, max_tokens: flags.max_tokens, messages };
        match prompt {
            Some(prompt) => conversation.say(prompt).await?,
            None => conversation.follow_the_terminal().await?,
        }
        Ok(String::new())
    })
}

/// Chooses the model. A stack lists its model before its adapters. A gateway has no main model, so the user
/// must choose.
async fn only_model(target: &Target) -> Result<String> {
    let names = models(target).await?;
    match &names[..] {
        [] => bail!("{target} offers no model, or none to this key"),
        [_, _, ..] if target.kind == Kind::Gateway => {
            bail!("choose a model with --model: {}", names.join(", "))
        }
        [first, ..] => Ok(first.clone()),
    }
}

async fn models(target: &Target) -> Result<Vec<String>> {
    let listed: Value =
        serde_json::from_slice(&tunnel::whole(tunnel::send(target, "/v1/models", None).await?).await?)
            .with_context(|| format!("{target} did not list its models; give --model"))?;
    Ok(listed["data"].as_array().into_iter().flatten().map(|model| text(&model["id"]).to_owned()).collect())
}

impl Conversation {
    /// Sends one message. If its answer is incomplete, it is left out of the conversation.
    async fn say(&mut self, prompt: String) -> Result<()> {
        self.messages.push(Message::User(prompt));
        let mut request = json!({ "model": self.model, "messages": self.messages, "stream": true });
        if let Some(limit) = self.max_tokens {
            request["max_tokens"] = limit.into();
        }
        let ask = async {
            answer::print(tunnel::send(&self.target, "/v1/chat/completions", Some(&request)).await?).await
        };
        match ask.await {
            Ok(answer) => self.messages.push(Message::Assistant(answer)),
            Err(error) => {
                self.messages.pop();
                return Err(self.with_offered_models(error).await);
            }
        }
        Ok(())
    }

    /// Adds the names to choose from, if the error is for a model that the target does not offer.
    async fn with_offered_models(&self, error: anyhow::Error) -> anyhow::Error {
        if error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.status == StatusCode::NOT_FOUND)
            && let Ok(names) = models(&self.target).await
            && !names.is_empty()
            && !names.contains(&self.model)
        {
            let error = error.to_string();
            return anyhow!(
                "{}; choose a model with --model: {}",
                error.trim_end_matches('.'),
                names.join(", ")
            );
        }
        error
    }

    async fn follow_the_terminal(&mut self) -> Result<()> {
        eprintln!("Chatting with {} at {}. Ctrl-D ends it.", printable(&self.model), self.target);
        loop {
            eprint!("> ");
            let Some(line) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await? else {
                eprintln!();
                return Ok(());
            };
            let line = line?;
            if !line.trim().is_empty()
                && let Err(error) = self.say(line).await
            {
                eprintln!("error: {}", printable(&format!("{error:#}")));
            }
        }
    }
}
