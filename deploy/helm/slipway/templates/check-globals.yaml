{{- /* The schema cannot refuse these: in another chart, the globals are that chart's too. */}}
{{- if .Chart.IsRoot }}
{{- $known := list "slipwayRegistry" "imageRegistry" "imagePullSecrets" }}
{{- range keys .Values.global }}
{{- if not (has . $known) }}
{{- fail (printf "global.%s is not a value of this chart, which has %s there" . (join ", " $known)) }}
{{- end }}
{{- end }}
{{- end }}
