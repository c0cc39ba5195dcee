apiVersion: v2
name: benchfleet
description: Tunes and benchmarks GPU kernels across a cluster
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
