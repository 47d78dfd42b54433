{{/*
The Deployment, disruption budget and Secret of the gateways, or of one group of workers.
Each has a Secret of its own, so that no worker is given the gateways' keys. It takes a dict:

  root       the chart's context
  name       the name of all three objects
  component  gateway or worker
  group      a group's name
  spec       its values
  levels     the values whose env and secretEnv it gets after those at the top, in order
  ports      name: number
*/}}
{{- define "shardkeel.program" -}}
{{- include "shardkeel.settings" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shardkeel.metadata" . | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .spec.replicas) }}
  replicas: {{ int .spec.replicas }}
  {{- end }}
  strategy:
    type: RollingUpdate
    # A new pod is ready before an old one stops.
    rollingUpdate: {maxSurge: {{ toJson .spec.maxSurge }}, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "shardkeel.selector" . | nindent 6 }}
  template:
    {{- include "shardkeel.pod" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "shardkeel.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson .spec.maxDisrupted }}
  selector:
    matchLabels:
      {{- include "shardkeel.selector" . | nindent 6 }}
{{- if .given }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "shardkeel.metadata" . | nindent 2 }}
type: Opaque
data:
  {{- range $name, $text := .given }}
  {{ quote $name }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
{{- end -}}
