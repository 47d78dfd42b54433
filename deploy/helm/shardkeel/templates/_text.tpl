{{/*
What begins the name of every object. It starts with a letter and has no dot, as a
Service's name must, and leaves room in 63 characters for a group's name.
*/}}
{{- define "shardkeel.name" -}}
{{- $name := ternary .Release.Name (print "shardkeel-" .Release.Name) (hasPrefix "shardkeel" .Release.Name) -}}
{{- if or (gt (len $name) 35) (contains "." $name) -}}
{{- $name = printf "%s-%s" ($name | replace "." "-" | trunc 26) ($name | sha256sum | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The labels that pick the pods of a gateway or a group. A Deployment's can never change. */}}
{{- define "shardkeel.selector" -}}
app.kubernetes.io/name: shardkeel
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
app.kubernetes.io/component: {{ .component }}
{{- with .group }}
shardkeel/group: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "shardkeel.metadata" -}}
name: {{ .name }}
namespace: {{ quote .root.Release.Namespace }}
labels:
  {{- include "shardkeel.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ quote .root.Release.Service }}
  helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/*
A variable's value or an argument, as the program is to get it. Helm reads a number as
a float, which prints as 1e+06, and deletes "<no value>" from what it has rendered.
Kubernetes expands $(NAME), and makes $ of $$.
*/}}
{{- define "shardkeel.literal" -}}
{{- $text := kindIs "float64" . | ternary (int64 .) . | toString -}}
{{- $text | replace "$" "$$" | quote | replace "<" "\\u003c" -}}
{{- end -}}
