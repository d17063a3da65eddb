use crate::*;

/// APA's count from 10 replicas, after a sample each 5 s. With a target of 1, it is the smoothed value.
fn after(samples: [f64; 10], annotations: &[(&str, &str)]) -> u32 {
    let annotations: Value =
        annotations.iter().map(|(key, value)| (format!("elasticscaler.io/metrics.{key}"), *value)).collect();
    let config = json!({ "maxScaleUpRate": "100", "maxScaleDownRate": "100", "upTolerance": "0", "downTolerance": "0" });
    let spec = json!({ "algorithm": "APA", "algorithmConfig": config, "annotations": annotations, "maxReplicas": 999, "metrics": [{ "target": 1 }] });
    let mut rig = Rig::new(&spec).unwrap();
    (0..).zip(samples).fold(0, |_, (step, sample)| rig.decide(step * 5, 10, &[total(sample)]))
}

#[test]
fn each_annotation_has_its_effect_and_a_bad_value_means_the_default() {
    let samples = [2.0, 4.0, 4.0, 4.0, 400.0, 6.0, 6.0, 6.0, 8.0, 20.0];
    for (annotation, expected) in [
        (("aggregationType", "nonsense"), 46),
        (("aggregationType", "Max"), 400),
        (("aggregationType", "min"), 2),
        (("aggregationType", "p90"), 20),
        (("windowSeconds", "10"), 14),
        (("windowSeconds", "-1"), 46),
        (("enableOutlierFilter", "true"), 5),
        (("gcFactor", "1"), 46),
    ] {
        assert_eq!(after(samples, &[annotation]), expected, "{annotation:?}");
    }
    assert_eq!(after(samples, &[("enableOutlierFilter", "true"), ("outlierThreshold", "5")]), 7);
}

#[test]
fn missing_samples_are_skipped_or_zero_and_never_move_the_count_alone() {
    let (mut gap_before, mut gap_now) = ([20.0; 10], [20.0; 10]);
    (gap_before[4], gap_now[9]) = (f64::NAN, f64::NAN);
    for (policy, expected) in [("Ignore", [20, 10]), ("TreatAsZero", [18, 18]), ("Fail", [20, 10])] {
        assert_eq!(
            [gap_before, gap_now].map(|samples| after(samples, &[("missingDataPolicy", policy)])),
            expected,
            "{policy}"
        );
    }
}

#[test]
fn fail_holds_even_when_another_metric_asks_for_more() {
    for (policy, expected) in [("Ignore", 4), ("Fail", 2)] {
        let annotations = json!({ "elasticscaler.io/metrics.missingDataPolicy": policy });
        let mut rig = Rig::new(&json!({ "algorithm": "APA", "annotations": annotations, "metrics": [{ "target": 1 }, { "target": 1 }] })).unwrap();
        assert_eq!(rig.decide(0, 2, &[total(4.0), total(f64::NAN)]), expected);
    }
}
