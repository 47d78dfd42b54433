{{- /* Workers need no Service: each publishes its pod's address in Redis. */ -}}
{{- range $group, $own := .Values.workers }}
{{- if not (kindIs "invalid" $own) }}
{{- $spec := deepCopy $.Values.workerDefaults }}
{{- range $key, $value := $own }}
  {{- $_ := set $spec $key $value }}
{{- end }}
{{- if not $spec.image }}
  {{- fail (printf "workers.%s.image is required, unless workerDefaults.image is set" $group) }}
{{- end }}
---
{{ include "shardkeel.program" (dict
  "root" $ "name" (print (include "shardkeel.name" $) "-worker-" $group) "component" "worker" "group" $group
  "spec" $spec "levels" (list $.Values.workerDefaults $own) "ports" (dict "link" 7070 "admin" 8081)
) }}
{{- end }}
{{- end }}
