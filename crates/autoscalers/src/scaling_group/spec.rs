//! A group's spec, checked.

use kube::ResourceExt;
use slipway_api::ResourceScalingGroup;
use slipway_api::scaling_group::{
    GroupConfig, LeaderFollowerConfig, Order, RankingMetric, RankingType, StrategyType,
};
use slipway_reconcile::Problem;

use crate::workloads::{MAX_SETS, Target, count};

const STRATEGY: &str = "spec.scalingStrategy";
const MAX_TARGETS: usize = 32;

pub(super) struct Spec {
    pub members: Vec<Member>,
    pub strategy: Strategy,
    /// What the spec says that has no effect, each with the reason.
    pub ignored: Vec<String>,
}

pub(super) struct Member {
    pub name: String,
    pub field: String,
    pub target: Target,
}

pub(super) enum Strategy {
    /// The leader's count, and the leader and each follower by its place among the members, with its ratio.
    InPlace {
        replicas: u32,
        ratios: Vec<(usize, u32)>,
    },
    Replication(Replication),
}

#[derive(Clone)]
pub(super) struct Replication {
    pub group_name: String,
    pub sets: u32,
    /// PromQL, if sets are ranked by a metric.
    pub query: Option<String>,
    /// `None` if they are not ranked at all.
    pub order: Option<Order>,
}

impl Spec {
    pub(super) fn of(group: &ResourceScalingGroup) -> Result<Self, Problem> {
        let mut ignored = Vec::new();
        let members = members(group, &mut ignored)?;
        let strategy = &group.spec.scaling_strategy;
        let missing = |block: &str| {
            invalid(
                format!("{STRATEGY}.{block} is missing"),
                format!("add it, as the type is {:?}", strategy.strategy_type),
            )
        };
        let (strategy, unused) = match strategy.strategy_type {
            StrategyType::InplaceScaling => {
                let config = strategy
                    .leader_follower_config
                    .as_ref()
                    .ok_or_else(|| missing("leaderFollowerConfig"))?;
                (
                    in_place(config, &members, &mut ignored)?,
                    strategy.group_config.as_ref().map(|_| "groupConfig, which kubectl scale writes"),
                )
            }
            _ => {
                let config = strategy.group_config.as_ref().ok_or_else(|| missing("groupConfig"))?;
                (
                    replication(group, config, &members)?,
                    strategy.leader_follower_config.as_ref().map(|_| "leaderFollowerConfig"),
                )
            }
        };
        ignored.extend(unused.map(|block| format!("{STRATEGY}.{block}, as it is for the other type")));
        Ok(Self { members, strategy, ignored })
    }
}

fn members(group: &ResourceScalingGroup, ignored: &mut Vec<String>) -> Result<Vec<Member>, Problem> {
    let listed = &group.spec.target_resources;
    if !(1..=MAX_TARGETS).contains(&listed.len()) {
        return Err(invalid(
            format!("spec.targetResources has {} entries", listed.len()),
            format!("list from 1 to {MAX_TARGETS}"),
        ));
    }
    let mut members: Vec<Member> = Vec::new();
    for (index, entry) in listed.iter().enumerate() {
        let field = format!("spec.targetResources[{index}].resourceRef");
        let target = Target::new(&entry.resource_ref, &field, &group.namespace().unwrap_or_default())?;
        if !target.kind.can_be_grouped() {
            let fix = "name a Deployment, StatefulSet, LeaderWorkerSet or RoleBasedGroup, with its apiVersion; \
                a VLLMService's are called NAME and NAME-prefill";
            return Err(invalid(
                format!(
                    "{field} is {target} in {:.63}, which cannot be in a group",
                    entry.resource_ref.api_version
                ),
                fix,
            ));
        }
        if members.iter().any(|other| other.name == entry.name) {
            return Err(invalid(
                format!("spec.targetResources[{index}].name {:.63} is a duplicate", entry.name),
                "give each entry a name of its own",
            ));
        }
        if members.iter().any(|other| other.target.overlaps(&target)) {
            return Err(invalid(
                format!("{field} is a duplicate: {target} is listed twice"),
                "remove one of the two",
            ));
        }
        let under = entry
            .resource_ref
            .subresource
            .iter()
            .flat_map(|it| [&it.workload_api_version, &it.workload_kind, &it.workload_name]);
        if under.flatten().next().is_some() {
            ignored.push(format!("{field}.subresource.workloadKind, workloadName and workloadApiVersion, as the role itself is resized"));
        }
        members.push(Member { name: entry.name.clone(), field, target });
    }
    Ok(members)
}

fn in_place(
    config: &LeaderFollowerConfig,
    members: &[Member],
    ignored: &mut Vec<String>,
) -> Result<Strategy, Problem> {
    let replicas = count(config.leader.replicas);
    let followers = config
        .follower
        .iter()
        .enumerate()
        .map(|(index, it)| (format!("follower[{index}]"), &it.resource_name, count(it.follow_ratio)));
    let mut ratios: Vec<(usize, u32)> = Vec::new();
    for (field, name, ratio) in
        [("leader".to_owned(), &config.leader.resource_name, 1)].into_iter().chain(followers)
    {
        let field = format!("{STRATEGY}.leaderFollowerConfig.{field}");
        let Some(place) = members.iter().position(|member| member.name == *name) else {
            let names: Vec<_> = members.iter().map(|member| &*member.name).collect();
            return Err(invalid(
                format!("{field}.resourceName {name:.63} is not in spec.targetResources"),
                format!("write one of {}", names.join(", ")),
            ));
        };
        if ratios.iter().any(|(other, _)| *other == place) {
            return Err(invalid(
                format!("{field}.resourceName {name:.63} is a duplicate"),
                "name each workload once, as the leader or as a follower",
            ));
        }
        if u64::from(replicas) * u64::from(ratio) > i32::MAX as u64 {
            return Err(invalid(
                format!("{field}.followRatio times the leader's {replicas} is too large for a replica count"),
                "lower one of them",
            ));
        }
        ratios.push((place, ratio));
    }
    let unnamed =
        members.iter().enumerate().filter(|(place, _)| ratios.iter().all(|(named, _)| named != place));
    ignored.extend(unnamed.map(|(_, member)| {
        format!("the target {:.63}, which is neither the leader nor a follower", member.name)
    }));
    Ok(Strategy::InPlace { replicas, ratios })
}

fn replication(
    group: &ResourceScalingGroup,
    config: &GroupConfig,
    members: &[Member],
) -> Result<Strategy, Problem> {
    let (name, sets) = (group.name_any(), count(config.replicas));
    let group_name = config.group_name.clone().unwrap_or(name.clone());
    if sets > MAX_SETS {
        return Err(invalid(
            format!("{STRATEGY}.groupConfig.replicas is {sets}"),
            format!("write at most {MAX_SETS}"),
        ));
    }
    let named = members
        .iter()
        .enumerate()
        .map(|(index, member)| (format!("spec.targetResources[{index}].name"), &member.name));
    let labels =
        [("metadata.name".to_owned(), &name), (format!("{STRATEGY}.groupConfig.groupName"), &group_name)];
    if let Some((field, _)) = labels
        .into_iter()
        .chain(named)
        .find(|(_, value)| value.is_empty() || !slipway_reconcile::Labels::is_value(value))
    {
        let fix = "use at most 63 letters, digits, dashes and dots, with a letter or a digit at each end";
        return Err(invalid(format!("{field} cannot be a label's value, which it is on every copy"), fix));
    }
    if group_name.contains(|c: char| c.is_ascii_uppercase() || c == '_') {
        return Err(invalid(
            format!("{STRATEGY}.groupConfig.groupName {group_name} cannot start a workload's name"),
            "use lower-case letters, digits and dashes",
        ));
    }
    let metric = config.scale_down.as_ref().and_then(|it| it.metric.as_ref());
    let query = metric
        .map(|metric| ranking_query(metric, &format!("{STRATEGY}.groupConfig.scaleDown.metric")))
        .transpose()?;
    Ok(Strategy::Replication(Replication {
        group_name,
        sets,
        query,
        order: config.scale_down.as_ref().map(|it| it.order.unwrap_or_default()),
    }))
}

fn ranking_query(metric: &RankingMetric, path: &str) -> Result<String, Problem> {
    let expression = metric.expr.as_deref().ok_or_else(|| {
        invalid(format!("{path}.expr is missing"), "write PromQL, such as vllm:num_requests_running")
    })?;
    let aggregator = serde_json::json!(metric.aggregator);
    let kind = metric.metric_type.unwrap_or_default();
    if kind == RankingType::Gauge {
        return Ok(format!("{} by (group_id) ({expression})", aggregator.as_str().unwrap_or("avg")));
    }
    let is_duration = |text: &&str| {
        text.starts_with(|c: char| c.is_ascii_digit())
            && text.chars().all(|c| c.is_ascii_digit() || "smhdwy".contains(c))
    };
    let window = metric.window.as_deref().filter(is_duration);
    let window = window.ok_or_else(|| {
        invalid(format!("{path}.window is not a duration, which a {kind:?} needs"), "write one such as 1m")
    })?;
    Ok(format!("{} by (group_id) (rate({expression}[{window}]))", aggregator.as_str().unwrap_or("sum")))
}

pub(super) fn invalid(evidence: impl AsRef<str>, fix: impl AsRef<str>) -> Problem {
    Problem::new("ValidationFailed", evidence, fix)
}
