{{/* From the values' pools to the daemon's pools and their networks. */}}

{{- define "rdma.defaultPools" -}}
{{- $pools := list -}}
{{- range list
  (list "sriovib-network" (dict "resourceName" "sriovlegacy" "mode" "sriov"))
  (list "roce-network" (dict "resourceName" "rdma/rdma_shared_device_eth" "mode" "shared" "selectors" (dict "linkTypes" (list "ether"))))
  (list "ipoib-network" (dict "resourceName" "rdma/rdma_shared_device_ib" "mode" "shared" "selectors" (dict "linkTypes" (list "infiniband")))) -}}
  {{- $pool := set (last .) "subnet" (get $.Values.ipam.subnets (first .)) -}}
  {{- $pools = append $pools (set $pool (ternary "network" "multus" $.Values.cni.join) (dict "name" (first .))) -}}
{{- end -}}
{{- dict "pools" $pools | toJson -}}
{{- end -}}

{{/* (dict root pool name keys multus claimed): a pool's CNI config, as JSON. */}}
{{- define "rdma.cniConfig" -}}
{{- $config := merge (deepCopy .keys) (dict "cniVersion" "0.3.1" "name" .name "type" "rdma-cni") -}}
{{- $owner := printf "pool %s" .pool.resourceName -}}
{{- $request := dict "root" .root "owner" $owner "multus" .multus "claimed" .claimed -}}
{{- $rails := dict -}}
{{- range $config.rails -}}
  {{- $name := toString .rail -}}
  {{- if and $.pool.rails (not (has $name $.pool.rails)) -}}
    {{- fail (printf "%s: its network names rail %q, which is not among the pool's rails" $owner $name) -}}
  {{- end -}}
  {{- if hasKey $rails $name -}}
    {{- fail (printf "%s: its network names rail %q twice" $owner $name) -}}
  {{- end -}}
  {{- $_ := set $rails $name (set . "rail" $name) -}}
{{- end -}}
{{- if hasKey $config "ipam" -}}
  {{- if .pool.subnet -}}
    {{- fail (printf "%s: give subnet or an ipam, not both" $owner) -}}
  {{- end -}}
{{- else if and .pool.subnet .pool.rails -}}
  {{- $entries := list -}}
  {{- range $index, $name := .pool.rails -}}
    {{- $entry := get $rails $name | default (dict "rail" $name) -}}
    {{- if not (hasKey $entry "ipam") -}}
      {{- $subnet := include "rdma.subnetAfter" (list $.pool.subnet $index) -}}
      {{- $_ := set $entry "ipam" (include "rdma.ipam" (set $request "subnet" $subnet) | fromJson) -}}
    {{- end -}}
    {{- $entries = append $entries $entry -}}
  {{- end -}}
  {{- $_ := set $config "rails" $entries -}}
{{- else if .pool.subnet -}}
  {{- $subnet := include "rdma.subnetAfter" (list .pool.subnet 0) -}}
  {{- $_ := set $config "ipam" (include "rdma.ipam" (set $request "subnet" $subnet) | fromJson) -}}
{{- else if not $config.rails -}}
  {{- fail (printf "%s: its network needs a subnet or an ipam (\"ipam: {}\" for no addresses)" $owner) -}}
{{- end -}}
{{- if .multus -}}
  {{- $_ := set $config "resourceName" .pool.resourceName -}}
  {{- $_ := set $config "units" ($config.units | default "all") -}}
  {{- $_ := set $config "capabilities" (merge ($config.capabilities | default dict) (dict "CNIDeviceInfoFile" true)) -}}
  {{- with include "rdma.daemonSocket" .root -}}
    {{- $_ := set $config "daemonSocket" . -}}
  {{- end -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{/*
As JSON: "pools" for the daemon, "networks" for Multus, and "networkOf", the Multus network of each
resource that has one.
*/}}
{{- define "rdma.model" -}}
{{- $pools := list -}}
{{- $networks := dict -}}
{{- $networkOf := dict -}}
{{- $claimed := dict -}}
{{- range deepCopy .Values.pools | default (include "rdma.defaultPools" . | fromJson).pools -}}
  {{- $pool := . -}}
  {{- if .rails -}}
    {{- $_ := set . "rails" (toStrings .rails) -}}
  {{- end -}}
  {{- if not (contains "/" .resourceName) -}}
    {{- $_ := set . "resourceName" (printf "%s/%s" $.Values.resourcePrefix .resourceName) -}}
  {{- end -}}
  {{- if .appendRails -}}
    {{- $_ := set . "resourceName" (printf "%s_%s" .resourceName (join "" .rails)) -}}
  {{- end -}}
  {{- $request := dict "root" $ "pool" . "claimed" $claimed "multus" (hasKey . "multus") -}}
  {{- if hasKey . "network" -}}
    {{- $name := regexReplaceAll "[^A-Za-z0-9_.-]" .resourceName "-" -}}
    {{- $config := include "rdma.cniConfig" (merge (dict "name" $name "keys" .network) $request) -}}
    {{- $_ := set . "network" (fromJson $config) -}}
  {{- else if and .multus (include "rdma.multus" $) -}}
    {{- if hasKey $networks .multus.name -}}
      {{- fail (printf "pools: the Multus network %s is named twice; a network has one resource" .multus.name) -}}
    {{- end -}}
    {{- $config := include "rdma.cniConfig" (merge (dict "name" .multus.name "keys" (.multus.config | default dict)) $request) -}}
    {{- $_ := set $networks .multus.name (fromJson $config) -}}
    {{- $_ := set $networkOf .resourceName (printf "%s/%s" $.Values.multus.namespace .multus.name) -}}
  {{- end -}}
  {{- range $pools -}}
    {{- include "rdma.checkApart" (list . $pool) -}}
  {{- end -}}
  {{- $pools = append $pools (omit . "appendRails" "multus" "subnet") -}}
{{- end -}}
{{- dict "pools" $pools "networks" $networks "networkOf" $networkOf | toJson -}}
{{- end -}}

{{/*
(list earlier later): fails if the earlier pool is sure to take devices that the later one asks
for. Different selectors are taken to differ on purpose.
*/}}
{{- define "rdma.checkApart" -}}
{{- $earlier := first . -}}
{{- $later := last . -}}
{{- if eq $earlier.resourceName $later.resourceName -}}
  {{- fail (printf "pools: %s is named twice" $later.resourceName) -}}
{{- end -}}
{{- $shareRail := not $earlier.rails -}}
{{- range $later.rails -}}
  {{- $shareRail = or $shareRail (has . ($earlier.rails | default list)) -}}
{{- end -}}
{{- $shareDevices := or (not $earlier.selectors) (deepEqual $earlier.selectors $later.selectors) -}}
{{- if and (eq $earlier.mode $later.mode) (ne $later.mode "shared") $shareRail $shareDevices -}}
  {{- fail (printf "pools: %s and %s overlap, and a device has one pool. Give them different rails or selectors." $earlier.resourceName $later.resourceName) -}}
{{- end -}}
{{- end -}}

{{/* The node groups as JSON. The first, with no name, is every node that is in no other. */}}
{{- define "rdma.groups" -}}
{{- $groups := list (dict "rails" .Values.rails "topology" .Values.topology) -}}
{{- range $group := .Values.nodeGroups -}}
  {{- range rest $groups -}}
    {{- if or (eq .name $group.name) (eq .labelValue $group.labelValue) -}}
      {{- fail (printf "nodeGroups: %s repeats the name or labelValue of %s" $group.name .name) -}}
    {{- end -}}
  {{- end -}}
  {{- $groups = append $groups $group -}}
{{- end -}}
{{- dict "groups" $groups | toJson -}}
{{- end -}}

{{/* (dict root group): the daemon's config file for one node group. */}}
{{- define "rdma.daemonConfig" -}}
{{- $config := dict -}}
{{- $where := ternary (printf "nodeGroups: %s: rails" .group.name) "rails" (hasKey .group "name") -}}
{{- $names := list -}}
{{- range $rail := .group.rails -}}
  {{- $name := toString .name -}}
  {{- if has $name $names -}}
    {{- fail (printf "%s: %q is named twice" $where $name) -}}
  {{- end -}}
  {{- range $config.rails -}}
    {{- if deepEqual .selectors $rail.selectors -}}
      {{- fail (printf "%s: %q and %q select the same PF" $where .name $name) -}}
    {{- end -}}
  {{- end -}}
  {{- $names = append $names $name -}}
  {{- $_ := set $config "rails" (append ($config.rails | default list) (set . "name" $name)) -}}
{{- end -}}
{{- if or .root.Values.pools .root.Values.cni.join -}}
  {{- $_ := set $config "pools" (include "rdma.model" .root | fromJson).pools -}}
{{- end -}}
{{- range $pool := $config.pools -}}
  {{- range .rails -}}
    {{- if and $names (not (has . $names)) -}}
      {{- fail (printf "%s: pool %s needs rail %q, which is not listed" $where $pool.resourceName .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if .group.topology -}}
  {{- $_ := set $config "topologyFile" "/etc/rdma-device-plugin/topology.xml" -}}
{{- end -}}
{{- toPrettyJson $config -}}
{{- end -}}
