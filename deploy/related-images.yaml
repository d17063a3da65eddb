# Written by `cargo xtask gen`. Do not edit.
images:
- kind: Deployment
  path: spec/template/spec/containers/env/value
