{{/* A pool's networks. "model" is the one that "rdma.model" is filling. */}}

{{/* (dict root model pool): turns the pool's "network" into a CNI config, or adds its Multus networks. */}}
{{- define "rdma.addNetworks" -}}
{{- $where := printf "pool %s" .pool.resourceName -}}
{{- $addresses := pick .pool "subnet" "railSubnets" "routed" -}}
{{- if hasKey .pool "network" -}}
  {{- $name := regexReplaceAll "[^A-Za-z0-9_.-]" .pool.resourceName "-" -}}
  {{- include "rdma.completeCniConfig" (dict "root" .root "model" .model "pool" .pool "where" $where "name" $name "spec" $addresses "config" .pool.network "multus" false) -}}
{{- else if and .pool.multus (include "rdma.multus" .root) -}}
  {{- range ternary .pool.multus (list .pool.multus) (kindIs "slice" .pool.multus) -}}
    {{- $namespace := .namespace | default $.root.Values.multus.namespace -}}
    {{- $id := printf "%s/%s" $namespace .name -}}
    {{- if hasKey $.model.networks $id -}}
      {{- fail (printf "pools: the Multus network %s is named twice in namespace %s; a network has one resource" .name $namespace) -}}
    {{- end -}}
    {{- /* IPAM plugins and GC know a network by its CNI name alone. */ -}}
    {{- $name := ternary .name (replace "/" "." $id) (eq $namespace $.root.Values.multus.namespace) -}}
    {{- $spec := ternary . $addresses (not (empty (or .subnet .railSubnets))) -}}
    {{- $spec = set (pick $spec "subnet" "railSubnets") "routed" (dig "routed" $.pool.routed .) -}}
    {{- $config := .config | default dict -}}
    {{- include "rdma.completeCniConfig" (dict "root" $.root "model" $.model "pool" $.pool "where" (printf "%s, network %s" $where $id) "name" $name "spec" $spec "config" $config "multus" true) -}}
    {{- $_ := set $.model.networks $id $config -}}
    {{- $_ := set $.model.networksOf $.pool.resourceName (append (dig $.pool.resourceName list $.model.networksOf) $id) -}}
  {{- end -}}
  {{- if not (or (eq .pool.mode "shared") (hasKey .pool "multusNetworks")) -}}
    {{- $_ := set .pool "multusNetworks" (get .model.networksOf .pool.resourceName) -}}
  {{- end -}}
{{- else if and .pool.multus .root.Values.pools (eq (toString .root.Values.multus.enabled) "auto") -}}
  {{- if not (include "rdma.seesCluster" .root) -}}
    {{- fail (printf "%s has a Multus network, and Helm cannot see whether the cluster has Multus. Set multus.enabled to true, or to false to leave the networks out." $where) -}}
  {{- end -}}
  {{- include "rdma.warn" (list .model (printf "%s: its Multus network is not made, because the cluster has no Multus. Install it and run \"helm upgrade\"." $where)) -}}
{{- end -}}
{{- end -}}

{{/* (dict root model pool where name spec config multus): checks the user's keys, and adds ours. */}}
{{- define "rdma.completeCniConfig" -}}
{{- $config := .config -}}
{{- include "rdma.checkCniConfig" . -}}
{{- include "rdma.addAddresses" . -}}
{{- $limit := int .root.cniKeys.network.rails.list -}}
{{- if gt (len ($config.rails | default list)) $limit -}}
  {{- fail (printf "%s: its rails and their planes need %d entries, and a network has at most %d" .where (len $config.rails) $limit) -}}
{{- end -}}
{{- $_ := merge $config (dict "cniVersion" "0.3.1" "name" .name "type" "rdma-cni") -}}
{{- if .multus -}}
  {{- $_ := set $config "resourceName" .pool.resourceName -}}
  {{- $_ := merge $config (dict "units" "all" "capabilities" (dict "CNIDeviceInfoFile" true)) -}}
  {{- with include "rdma.daemonSocket" .root -}}
    {{- $_ := set $config "daemonSocket" . -}}
  {{- end -}}
  {{- with include "rdma.ovsSocket" .root -}}
    {{- $_ := merge $config (dict "socket_file" .) -}}
  {{- end -}}
  {{- /* whereabouts' control loop gives up on a pod that has a network with no such key. */ -}}
  {{- $_ := set $config "ipam" ($config.ipam | default dict) -}}
{{- end -}}
{{- end -}}
