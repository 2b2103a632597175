{{- /*
Renders nothing. Helm takes the deepest templates first, in reverse order of their names, and blames
the one that it is in, so a mistake in the values is found here.
*/ -}}
{{- $_ := include "rdma.model" . -}}
{{- $_ = include "rdma.groups" . -}}
{{- $_ = include "rdma.sample" . -}}
{{- $_ = include "rdma.labels" . -}}
