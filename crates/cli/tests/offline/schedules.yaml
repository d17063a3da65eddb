# Tidal schedules, by the rules in docs/scaling-reference.md. The expected times are model-labelled, with Python's zoneinfo.
# `expect` starts with the state at `from`, then lists each change of count up to and including `until`.
# `error` is a word that the message must hold, in any letter case.
- name: working-week
  # Friday to Monday: the weekday rules rest, and a firing that changes nothing is not listed.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: working-week
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: morning, cron: "CRON_TZ=Asia/Shanghai 0 0 8 * * 1-5", replicas: 10}
            - {name: evening, cron: "CRON_TZ=Asia/Shanghai 0 0 20 * * 1-5", replicas: 20}
            - {name: night, cron: "CRON_TZ=Asia/Shanghai 0 0 1 * * *", replicas: 2}
  from: "2027-01-07T23:00:00Z"
  until: "2027-01-11T06:00:00Z"
  expect:
    - {time: "2027-01-07T23:00:00Z", replicas: 2}
    - {time: "2027-01-08T00:00:00Z", replicas: 10}
    - {time: "2027-01-08T12:00:00Z", replicas: 20}
    - {time: "2027-01-08T17:00:00Z", replicas: 2}
    - {time: "2027-01-11T00:00:00Z", replicas: 10}

- name: start-mid-period
  # The rule in force fired three weeks before `from`.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: start-mid-period
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: busy, cron: "CRON_TZ=UTC 0 0 0 1 * *", replicas: 6}
            - {name: quiet, cron: "CRON_TZ=UTC 0 0 0 25 * *", replicas: 1}
  from: "2027-03-22T12:00:00Z"
  until: "2027-04-02T00:00:00Z"
  expect:
    - {time: "2027-03-22T12:00:00Z", replicas: 6}
    - {time: "2027-03-25T00:00:00Z", replicas: 1}
    - {time: "2027-04-01T00:00:00Z", replicas: 6}

- name: both-ends-count
  # A firing at `from` is already in force, and one at `until` is listed.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: both-ends-count
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: open, cron: "CRON_TZ=UTC 0 0 9 * * *", replicas: 4}
            - {name: close, cron: "CRON_TZ=UTC 0 0 17 * * *", replicas: 0}
  from: "2027-01-04T09:00:00Z"
  until: "2027-01-04T17:00:00Z"
  expect:
    - {time: "2027-01-04T09:00:00Z", replicas: 4}
    - {time: "2027-01-04T17:00:00Z", replicas: 0}

- name: same-instant-largest
  # Only firings at one instant compete. A later, smaller rule replaces a larger one.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: same-instant-largest
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: small, cron: "CRON_TZ=UTC 0 0 9 * * *", replicas: 3}
            - {name: large, cron: "CRON_TZ=UTC 0 0 9 * * MON", replicas: 7}
            - {name: noon, cron: "CRON_TZ=UTC 0 0 12 * * *", replicas: 2}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T23:00:00Z"
  expect:
    - {time: "2027-01-04T00:00:00Z", replicas: 2}
    - {time: "2027-01-04T09:00:00Z", replicas: 7}
    - {time: "2027-01-04T12:00:00Z", replicas: 2}
    - {time: "2027-01-05T09:00:00Z", replicas: 3}
    - {time: "2027-01-05T12:00:00Z", replicas: 2}

- name: seconds-come-first
  # The first of six fields is the second.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: seconds-come-first
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: up, cron: "CRON_TZ=Asia/Kolkata 30 15 9 * * *", replicas: 5}
            - {name: down, cron: "CRON_TZ=Asia/Kolkata 0 0 18 * * ?", replicas: 1}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  expect:
    - {time: "2027-01-04T00:00:00Z", replicas: 1}
    - {time: "2027-01-04T03:45:30Z", replicas: 5}
    - {time: "2027-01-04T12:30:00Z", replicas: 1}

- name: lists-ranges-steps
  # Names, a list, a stepped range, and 7 for Sunday.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: lists-ranges-steps
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: burst, cron: "CRON_TZ=Europe/London 0 0 8-16/4 * jan,Feb SAT,7", replicas: 4}
            - {name: rest, cron: "CRON_TZ=Europe/London 0 30 * * * *", replicas: 1}
  from: "2027-01-02T15:00:00Z"
  until: "2027-01-03T13:00:00Z"
  expect:
    - {time: "2027-01-02T15:00:00Z", replicas: 1}
    - {time: "2027-01-02T16:00:00Z", replicas: 4}
    - {time: "2027-01-02T16:30:00Z", replicas: 1}
    - {time: "2027-01-03T08:00:00Z", replicas: 4}
    - {time: "2027-01-03T08:30:00Z", replicas: 1}
    - {time: "2027-01-03T12:00:00Z", replicas: 4}
    - {time: "2027-01-03T12:30:00Z", replicas: 1}

- name: summer-time-gap
  # 02:30 does not exist on 14 March, so it fires at 03:00 local time.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: summer-time-gap
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: batch, cron: "CRON_TZ=America/New_York 0 30 2 * * *", replicas: 6}
            - {name: day, cron: "CRON_TZ=America/New_York 0 0 9 * * *", replicas: 2}
  from: "2027-03-13T00:00:00Z"
  until: "2027-03-15T20:00:00Z"
  expect:
    - {time: "2027-03-13T00:00:00Z", replicas: 2}
    - {time: "2027-03-13T07:30:00Z", replicas: 6}
    - {time: "2027-03-13T14:00:00Z", replicas: 2}
    - {time: "2027-03-14T07:00:00Z", replicas: 6}
    - {time: "2027-03-14T13:00:00Z", replicas: 2}
    - {time: "2027-03-15T06:30:00Z", replicas: 6}
    - {time: "2027-03-15T13:00:00Z", replicas: 2}

- name: summer-time-repeat
  # 02:15 and 02:45 come twice on 31 October, and fire once.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: summer-time-repeat
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: up, cron: "CRON_TZ=Europe/Berlin 0 15 2 * * *", replicas: 5}
            - {name: down, cron: "CRON_TZ=Europe/Berlin 0 45 2 * * *", replicas: 1}
  from: "2027-10-30T12:00:00Z"
  until: "2027-11-01T12:00:00Z"
  expect:
    - {time: "2027-10-30T12:00:00Z", replicas: 1}
    - {time: "2027-10-31T00:15:00Z", replicas: 5}
    - {time: "2027-10-31T00:45:00Z", replicas: 1}
    - {time: "2027-11-01T01:15:00Z", replicas: 5}
    - {time: "2027-11-01T01:45:00Z", replicas: 1}

- name: unknown-zone
  # A city that is not a zone name.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: unknown-zone
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: day, cron: "CRON_TZ=Asia/Beijing 0 0 8 * * *", replicas: 3}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: Asia/Beijing

- name: midnight-as-24
  # Midnight written as 24.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: midnight-as-24
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: late, cron: "CRON_TZ=UTC 0 0 24 * * *", replicas: 1}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: hour

- name: too-few-parts
  # Four fields.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: too-few-parts
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: day, cron: "CRON_TZ=UTC 0 8 * *", replicas: 3}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: fields

- name: missing-prefix
  # No zone is given.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: missing-prefix
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: day, cron: "0 0 8 * * *", replicas: 3}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: CRON_TZ

- name: february-30
  # One impossible rule faults the whole object.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: february-30
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: day, cron: "CRON_TZ=UTC 0 0 8 * * *", replicas: 3}
            - {name: sale, cron: "CRON_TZ=UTC 0 0 0 30 2 *", replicas: 9}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: never

- name: one-name-twice
  # A copied rule that kept its name.
  tidal:
    apiVersion: tidal.io/v1alpha1
    kind: Tidal
    metadata:
      name: one-name-twice
      namespace: default
      labels: {elasticscaler.io/name: chat, elasticscaler.io/namespace: default}
    spec:
      targetRef: {apiVersion: apps/v1, kind: Deployment, name: chat, namespace: default}
      triggers:
        times:
          rules:
            - {name: day, cron: "CRON_TZ=UTC 0 0 8 * * *", replicas: 3}
            - {name: day, cron: "CRON_TZ=UTC 0 0 20 * * *", replicas: 1}
  from: "2027-01-04T00:00:00Z"
  until: "2027-01-05T00:00:00Z"
  error: duplicate
