# One ElasticScaler decision each, by the formulas in docs/scaling-reference.md. The expected counts are model-labelled.
# A metric has a `target` for one replica, and either `pods` (a value for each; null is no sample) or a `total`.
# Values are those after the averaging window. `earlier` lists past recommendations; without it there are none.
# `expect` is the replica count. `error` is a word that the message must hold, and the count stays at `current`.
- name: hpa-rises
  # ceil(25 / 5).
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 3
  metrics: [{target: 5, pods: [8, 9, 8]}]
  expect: 5

- name: hpa-within-tolerance
  # The ratio is 1.08.
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 4
  metrics: [{target: 50, pods: [54, 54, 54, 54]}]
  expect: 4

- name: hpa-rise-is-limited
  # It wants 30, and may go to max(2 x 1, 4).
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 1
  metrics: [{target: 5, pods: [150]}]
  expect: 4

- name: hpa-waits-before-falling
  # It wants 2. The 5 is inside the 300 s window, and the 8 is not.
  algorithm: HPA
  earlier: [{secondsAgo: 400, replicas: 8}, {secondsAgo: 200, replicas: 5}]
  minReplicas: 1
  maxReplicas: 20
  current: 6
  metrics: [{target: 10, pods: [3, 3, 3, 3, 3, 3]}]
  expect: 5

- name: hpa-loading-pods-count-as-idle
  # Two pods are at 1.8, but over all four the ratio is 0.9: hold.
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 4
  metrics: [{target: 10, pods: [18, 18, null, null]}]
  expect: 4

- name: hpa-silent-pod-counts-as-busy
  # On the way down a silent pod is taken to be at the target: ceil((6 + 10) / 10).
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 4
  metrics: [{target: 10, pods: [2, 2, 2, null]}]
  expect: 2

- name: hpa-largest-metric-then-max
  # The metrics want 3 and 8, and the most allowed is 7.
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 7
  current: 4
  metrics: [{target: 10, pods: [7, 7, 7, 7]}, {target: 100, total: 750}]
  expect: 7

- name: apa-rise-is-limited
  # It wants 10, and may double. The name is read in any letter case.
  algorithm: apa
  minReplicas: 1
  maxReplicas: 20
  current: 3
  metrics: [{target: 100, total: 1000}]
  expect: 6

- name: apa-fall-is-limited
  # It wants 1, and may fall to floor(9 / 2).
  algorithm: APA
  minReplicas: 1
  maxReplicas: 20
  current: 9
  metrics: [{target: 100, total: 50}]
  expect: 4

- name: apa-damped-fall
  # It wants 5, and gives up half of the fall: ceil(5 + 0.5 x 5).
  algorithm: APA
  algorithmConfig: {scaleDownDampingFactor: '0.5'}
  minReplicas: 1
  maxReplicas: 20
  current: 10
  metrics: [{target: 100, total: 500}]
  expect: 8

- name: apa-exact-division
  # 2.1 / 0.3 is 7, though floating point makes it a little more.
  algorithm: APA
  minReplicas: 1
  maxReplicas: 20
  current: 5
  metrics: [{target: 0.3, total: 2.1}]
  expect: 7

- name: apa-from-zero
  # Any load wakes one replica.
  algorithm: APA
  minReplicas: 0
  maxReplicas: 20
  current: 0
  metrics: [{target: 100, total: 250}]
  expect: 1

- name: nan-is-not-zero
  # One metric wants fewer and the other is unusable: hold.
  algorithm: APA
  minReplicas: 1
  maxReplicas: 20
  current: 6
  metrics: [{target: 100, total: 100}, {target: 10, total: .nan}]
  expect: 6

- name: huge-value
  # No overflow: the rate limit and then the maximum apply.
  algorithm: APA
  minReplicas: 1
  maxReplicas: 20
  current: 15
  metrics: [{target: 1, total: 1.0e+30}]
  expect: 20

- name: min-above-max
  # The two limits are swapped.
  algorithm: APA
  minReplicas: 8
  maxReplicas: 2
  current: 3
  metrics: [{target: 100, total: 300}]
  error: minReplicas

- name: zero-target
  # Nothing may divide by it.
  algorithm: HPA
  minReplicas: 1
  maxReplicas: 20
  current: 3
  metrics: [{target: 0, total: 300}]
  error: target

- name: percent-for-a-fraction
  # algorithmConfig values are strings, so the schema lets this through.
  algorithm: APA
  algorithmConfig: {upTolerance: 10%}
  minReplicas: 1
  maxReplicas: 20
  current: 3
  metrics: [{target: 100, total: 300}]
  error: upTolerance
