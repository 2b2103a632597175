{{/*
Subnets of either family. A prefix is "4" or "6" and then the subnet's bits as 0s and 1s, so one
subnet holds another exactly if its prefix starts the other's.
*/}}

{{/* (list where cidr): the prefix. */}}
{{- define "rdma.prefix" -}}
{{- $prefix := include "rdma.prefixOrNothing" (last .) -}}
{{- if not $prefix -}}
  {{- fail (printf "%s: expected a CIDR such as 10.208.0.0/16 or fd00:1::/48, found %s" (first .) (toJson (last .))) -}}
{{- end -}}
{{- $prefix -}}
{{- end -}}

{{- define "rdma.prefixOrNothing" -}}
{{- $cidr := toString . -}}
{{- $parts := splitList "/" $cidr -}}
{{- $bits := "" -}}
{{- if regexMatch "^(0|[1-9][0-9]{0,2})(\\.(0|[1-9][0-9]{0,2})){3}/[0-9]{1,2}$" $cidr -}}
  {{- $bits = "4" -}}
  {{- range splitList "." (first $parts) -}}
    {{- $bits = printf "%s%08b" $bits (atoi .) -}}
  {{- end -}}
{{- else if regexMatch "^(?i)([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?(::([0-9a-f]{1,4}(:[0-9a-f]{1,4})*)?)?/[0-9]{1,3}$" $cidr -}}
  {{- $left := sub 8 (len (compact (splitList ":" (first $parts)))) | max 1 | int -}}
  {{- $bits = "6" -}}
  {{- range first $parts | replace "::" (repeat $left ":0:") | splitList ":" | compact -}}
    {{- $bits = printf "%s%016b" $bits (int (print "0x" .)) -}}
  {{- end -}}
{{- end -}}
{{- $end := add1 (atoi (last $parts)) | int -}}
{{- if and (eq (len $bits) (ternary 33 129 (hasPrefix "4" $bits))) (le $end (len $bits)) -}}
  {{- substr 0 $end $bits -}}
{{- end -}}
{{- end -}}

{{/* The CIDR of one address. */}}
{{- define "rdma.hostCidr" -}}
{{ . }}/{{ ternary 128 32 (contains ":" (toString .)) }}
{{- end -}}

{{/* How many bits a prefix leaves for its addresses. */}}
{{- define "rdma.hostBits" -}}
{{ sub (ternary 33 129 (hasPrefix "4" .)) (len .) }}
{{- end -}}

{{/* 2 to the power of a number of bits, up to 32. */}}
{{- define "rdma.twoTo" -}}
{{ int (print "0b1" (repeat (min 32 . | int) "0")) }}
{{- end -}}

{{/* A prefix's CIDR. */}}
{{- define "rdma.cidr" -}}
{{- $bits := substr 1 -1 . -}}
{{- $padded := print $bits (repeat 128 "0") -}}
{{- $fields := list -}}
{{- if hasPrefix "4" . -}}
  {{- range regexFindAll ".{8}" $padded 4 -}}
    {{- $fields = append $fields (int (print "0b" .)) -}}
  {{- end -}}
  {{- join "." $fields -}}
{{- else -}}
  {{- range regexFindAll ".{16}" $padded 8 -}}
    {{- $fields = append $fields (printf "%x" (int (print "0b" .))) -}}
  {{- end -}}
  {{- regexReplaceAll "(:0){2,}$" (join ":" $fields) "::" -}}
{{- end -}}
/{{ len $bits }}
{{- end -}}

{{/* (list where prefix n): the prefix of the nth subnet of the same size after it. */}}
{{- define "rdma.prefixAfter" -}}
{{- $prefix := index . 1 -}}
{{- range until (int (last .)) -}}
  {{- $tail := regexFind "01*$" $prefix -}}
  {{- if not $tail -}}
    {{- fail (printf "%s: no subnet comes after %s" (first $) (include "rdma.cidr" $prefix)) -}}
  {{- end -}}
  {{- $prefix = print (trimSuffix $tail $prefix) "1" (repeat (sub (len $tail) 1 | int) "0") -}}
{{- end -}}
{{- $prefix -}}
{{- end -}}

{{/* (list prefix prefix): "true" or nothing. */}}
{{- define "rdma.overlap" -}}
{{- if or (hasPrefix (first .) (last .)) (hasPrefix (last .) (first .)) }}true{{ end -}}
{{- end -}}
