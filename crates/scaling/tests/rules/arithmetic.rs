use fastrand::Rng;

use crate::*;

const NOW: u64 = 1000;

/// One decision, with only the history that the case gives.
fn decided(case: &Value) -> Result<u32, Problem> {
    let mut rig = Rig::new(case)?;
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let reading = |metric: &Value| {
        metric["pods"].as_array().map_or(total(number(&metric["total"])), |all| pods(all.iter().map(number)))
    };
    let readings: Vec<_> = case["metrics"].as_array().unwrap().iter().map(reading).collect();
    if case["algorithm"] == "HPA" {
        // With no metric to go by, the HPA recommends the count that it finds.
        let blind = vec![Reading::Failed; readings.len()];
        let earlier = case["earlier"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| (number(&it["secondsAgo"]), number(&it["replicas"])));
        for (ago, replicas) in earlier.chain([(15.0, 0.0)]) {
            rig.decide(NOW - ago as u64, replicas as u32, &blind);
        }
    }
    Ok(rig.decide(NOW, number(&case["current"]) as u32, &readings))
}

#[test]
fn every_worked_case_gives_its_count_or_its_error() {
    let cases: Vec<Value> =
        serde_saphyr::from_str(&include_str!("decisions.yaml").replace(".nan", "null")).unwrap();
    assert_eq!(cases.len(), 17);
    for case in cases {
        match decided(&case) {
            Ok(replicas) => assert_eq!(case["expect"], replicas, "{}", case["name"]),
            Err(problem) => assert!(
                problem.evidence().contains(case["error"].as_str().unwrap()),
                "{}: {problem}",
                case["name"]
            ),
        }
    }
}

fn case(algorithm: &str, current: u32, metrics: Value) -> Value {
    json!({ "algorithm": algorithm, "minReplicas": 0, "maxReplicas": 1000, "current": current, "metrics": metrics })
}

#[test]
fn a_whole_multiple_of_any_target_asks_for_exactly_that_many() {
    let mut random = Rng::with_seed(1);
    for _ in 0..2000 {
        let (thousandths, replicas) = (random.u32(1..100_000), random.u32(5..200));
        let metric = json!({ "target": f64::from(thousandths) / 1000.0, "total": f64::from(thousandths * replicas) / 1000.0 });
        for (algorithm, current) in [("HPA", replicas * 3), ("APA", replicas * 2), ("APA", replicas * 2 / 3)]
        {
            assert_eq!(
                decided(&case(algorithm, current, json!([metric]))),
                Ok(replicas),
                "{algorithm} from {current}: {metric}"
            );
        }
    }
}

#[test]
fn more_load_never_gives_fewer_replicas_and_no_step_passes_its_limits() {
    let mut random = Rng::with_seed(2);
    for _ in 0..5000 {
        let (algorithm, current) = (*random.choice(&["HPA", "APA"]).unwrap(), random.u32(1..30));
        let scale = 10f64.powi(random.i32(0..4) + if random.u8(..20) == 0 { 30 } else { 0 });
        let values: Vec<_> =
            (0..current).map(|_| (random.u8(..5) > 0).then(|| random.f64() * scale)).collect();
        let at = |factor: f64| {
            let values: Vec<_> = values.iter().map(|value| value.map(|value| value * factor)).collect();
            decided(&case(algorithm, current, json!([{ "target": 20, "pods": values }]))).unwrap()
        };
        let (less, more) = (at(1.0), at(1.0 + random.f64()));
        assert!(
            less <= more && more <= (2 * current).max(4),
            "{algorithm} from {current}: {less}, {more} for {values:?}"
        );
        assert!(algorithm == "HPA" || less >= current / 2);
        assert!(
            less as usize >= values.iter().filter(|value| value.is_none()).count().min(current as usize),
            "a silent pod was given up"
        );
    }
}

#[test]
fn whatever_comes_the_count_is_within_limits_and_a_failed_metric_blocks_a_fall() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (algorithm, min) = (["HPA", "APA", "Queue"][seed as usize % 3], random.u32(0..4));
        let (max, metric) = (min + random.u32(1..40), json!({ "target": random.u32(1..50) }));
        let mut rig = Rig::new(&json!({ "algorithm": algorithm, "minReplicas": min, "maxReplicas": max, "metrics": [metric, metric] })).unwrap();
        let mut replicas = random.u32(min..=max);
        for step in 0..200 {
            let value = |random: &mut Rng| match random.u8(..12) {
                0 => *random.choice(&[f64::NAN, f64::INFINITY, -1.0, f64::MAX]).unwrap(),
                _ => random.f64().powi(6) * 2000.0,
            };
            let readings = [total(value(&mut random)), total(value(&mut random))];
            let before = std::mem::replace(&mut replicas, 0);
            replicas = rig.decide(step * 15, before, &readings);
            let failed = readings.iter().filter(|reading| **reading == Reading::Total(None)).count();
            assert!((min..=max).contains(&replicas), "seed {seed}");
            assert!(failed == 0 || replicas >= before, "seed {seed}: {algorithm} fell blind");
            assert!(failed < 2 || replicas == before, "seed {seed}: {algorithm} rose blind");
        }
    }
}

#[test]
fn a_group_is_counted_in_groups_and_not_in_pods() {
    for algorithm in ["HPA", "APA", "Queue"] {
        let mut rig =
            Rig::new(&json!({ "algorithm": algorithm, "metrics": [{ "target": 10, "pods": [] }] })).unwrap();
        let fleet = Fleet { replicas: 2, ready_pods: 6, pods_per_replica: 3 };
        assert_eq!(rig.decide_for(0, fleet, &[pods([20.0; 6])]), 4, "{algorithm}");
    }
}

#[test]
fn after_a_restart_the_hpa_holds_for_five_minutes() {
    let mut rig = Rig::new(&json!({ "algorithm": "hpa", "metrics": [{ "target": 10 }] })).unwrap();
    let counts: Vec<_> = (0..=21).map(|step| rig.decide(step * 15, 6, &[total(10.0)])).collect();
    assert_eq!(counts, [&[6; 21][..], &[1]].concat());
}
