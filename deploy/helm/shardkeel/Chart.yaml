apiVersion: v2
name: shardkeel
description: Shardkeel's gateways and workers, on a Redis that you run
type: application
version: 0.1.0
# For the sleep of a gateway's preStop hook. The -0 admits versions with a vendor's suffix.
kubeVersion: ">=1.30.0-0"
