use fastrand::Rng;

use crate::*;

const STARTUP: u64 = 200;

/// The count after each second, at a target of 8. `load` gives each ready pod's requests, from the
/// second and the number of ready pods.
fn counts(min: u32, start: u32, seconds: u64, mut load: impl FnMut(u64, usize) -> Vec<f64>) -> Vec<u32> {
    let spec = json!({ "algorithm": "Queue", "minReplicas": min, "maxReplicas": 100, "metrics": [{ "target": 8, "pods": [] }] });
    let (mut rig, mut ready_at) = (Rig::new(&spec).unwrap(), vec![0; start as usize]);
    let step = |second| {
        let ready = ready_at.iter().filter(|time| **time <= second).count();
        let reading = pods(load(second, ready).into_iter().chain(vec![f64::NAN; ready_at.len() - ready]));
        let fleet = Fleet { replicas: ready_at.len() as u32, ready_pods: ready as u32, pods_per_replica: 1 };
        let replicas = rig.decide_for(second, fleet, &[reading]);
        ready_at.resize(replicas as usize, second + STARTUP);
        replicas
    };
    (0..seconds).map(step).collect()
}

fn spread(total: f64, pods: usize) -> Vec<f64> {
    vec![total / pods as f64; pods]
}

fn changes(counts: &[u32]) -> usize {
    counts.windows(2).filter(|pair| pair[0] != pair[1]).count()
}

#[test]
fn a_surge_is_met_in_full_at_its_second_sample_and_kept_while_pods_load() {
    let counts = counts(1, 1, 1500, |second, ready| spread(if second < 100 { 4.0 } else { 64.0 }, ready));
    assert_eq!(counts[99..102], [1, 1, 8]);
    assert!(counts[101..].iter().all(|count| *count == 8), "{counts:?}");
}

#[test]
fn one_stray_sample_moves_nothing() {
    let load = |second: u64| match second % 50 {
        20 => 1e9,
        40 => 0.0,
        _ => 20.0,
    };
    let counts = counts(1, 3, 600, |second, ready| spread(load(second), ready));
    assert_eq!(changes(&counts), 0, "{counts:?}");
}

#[test]
fn a_backlog_that_grows_while_pods_load_asks_for_no_more_and_more() {
    // Two requests a second more than the one pod serves. Taken at face value, that ends at 51 replicas.
    let counts = counts(1, 1, 100 + STARTUP, |second, _| vec![8.0 + 2.0 * second.saturating_sub(100) as f64]);
    assert!((5..=6).contains(&counts[120]) && counts[299] <= 6, "{counts:?}");
}

#[test]
fn a_backlog_that_is_stuck_on_one_pod_does_not_keep_adding_idle_ones() {
    let counts = counts(1, 1, 3000, |_, ready| [vec![64.0], vec![0.0; ready - 1]].concat());
    assert!(counts.iter().all(|count| (7..=9).contains(count)) && changes(&counts) <= 3, "{counts:?}");
}

#[test]
fn clients_that_arrive_slowly_and_wait_are_caught_up_with() {
    let counts = counts(1, 1, 2400, |second, ready| spread((second as f64 / 5.0).min(120.0), ready));
    assert!(counts.iter().max() <= Some(&17) && (15..=16).contains(&counts[2399]), "{counts:?}");
}

#[test]
fn noise_about_a_steady_level_seldom_changes_the_count() {
    for seed in 0..20 {
        let (mut random, level) = (Rng::with_seed(seed), 5.0 + 4.0 * seed as f64);
        let noisy = |_, ready| spread(level + (random.f64() - 0.5) * 3.5 * level.sqrt(), ready);
        let counts = counts(1, (level / 8.0).ceil() as u32, 3600, noisy);
        assert!(
            changes(&counts[300..]) <= 1 && f64::from(counts[3599]) < level / 8.0 + 2.0,
            "at {level}: {counts:?}"
        );
    }
}

#[test]
fn quiet_lowers_the_count_after_the_delay_and_the_last_replica_goes_after_a_longer_one() {
    let counts = counts(0, 4, 500, |second, ready| spread(if second < 100 { 32.0 } else { 0.0 }, ready));
    assert_eq!([counts[215], counts[280], counts[398], counts[399], counts[499]], [4, 1, 1, 0, 0]);
}

#[test]
fn one_silent_pod_blocks_a_fall() {
    let counts = counts(0, 4, 900, |_, ready| [vec![f64::NAN], vec![0.0; ready - 1]].concat());
    assert_eq!(counts, [4; 900]);
}

#[test]
fn a_total_wakes_a_target_from_zero() {
    let mut rig =
        Rig::new(&json!({ "algorithm": "queue", "minReplicas": 0, "metrics": [{ "target": 8 }] })).unwrap();
    assert_eq!(
        [0, 1, 2].map(|second| rig.decide(second, 0, &[total(if second < 2 { 0.0 } else { 0.01 })])),
        [0, 0, 1]
    );
}

#[test]
fn a_replica_that_somebody_wakes_is_kept_for_the_whole_delay_once_it_is_ready() {
    let mut rig =
        Rig::new(&json!({ "algorithm": "queue", "minReplicas": 0, "metrics": [{ "target": 8 }] })).unwrap();
    let fleet = |second| Fleet {
        replicas: u32::from(second >= 1000),
        ready_pods: u32::from(second >= 1500),
        pods_per_replica: 1,
    };
    let gone = (0..2000)
        .find(|second| rig.decide_for(*second, fleet(*second), &[total(0.0)]) < fleet(*second).replicas);
    assert_eq!(gone, Some(1799));
}

#[test]
fn one_stray_answer_to_a_query_moves_nothing_though_it_is_repeated() {
    let mut rig = Rig::new(&json!({ "algorithm": "queue", "metrics": [{ "target": 8 }] })).unwrap();
    assert!((0..600).all(|second| rig.decide(
        second,
        3,
        &[total(if (22..27).contains(&(second % 51)) { 1e6 } else { 20.0 })]
    ) == 3));
}
