{{/*
What the schema cannot check, or could refuse only without a reason: how the values, the rails and
the pools fit together. A file that the daemon would refuse must not reach the nodes.
*/}}

{{- define "rdma.checkValues" -}}
{{- if and .cni.join (eq .platform "openshift") -}}
  {{- fail "cni.join: OpenShift's network operator owns the cluster's network list; attach with Multus" -}}
{{- else if and .cni.join (not .cni.confDir) -}}
  {{- fail "cni.join: set cni.confDir to the folder of the cluster's network list" -}}
{{- else if and .metrics.podMonitor.enabled (not .metrics.expose) -}}
  {{- fail "metrics.podMonitor: set metrics.expose=true, since Prometheus cannot reach a node's loopback" -}}
{{- end -}}
{{- range .cni.oldNames -}}
  {{- if and (eq $.platform "openshift") (has . (list "macvlan" "host-device")) -}}
    {{- fail (printf "cni.oldNames: OpenShift's network operator owns %s" .) -}}
  {{- end -}}
{{- end -}}
{{- include "rdma.checkPrefix" (list "resourcePrefix" .resourcePrefix) -}}
{{- with .ipam.nodeNetwork -}}
  {{- $_ := include "rdma.prefix" (list "ipam.nodeNetwork" .) -}}
{{- end -}}
{{- include "rdma.checkRails" (list "rails" .rails) -}}
{{- range $index, $group := .nodeGroups -}}
  {{- range slice $.nodeGroups 0 $index -}}
    {{- if or (eq .name $group.name) (eq .labelValue $group.labelValue) -}}
      {{- fail (printf "nodeGroups: %s repeats the name or labelValue of %s" $group.name .name) -}}
    {{- end -}}
  {{- end -}}
  {{- include "rdma.checkRails" (list (printf "nodeGroups: %s: rails" .name) .rails) -}}
{{- end -}}
{{- end -}}

{{/* (list where prefix) */}}
{{- define "rdma.checkPrefix" -}}
{{- if or (hasSuffix "kubernetes.io" (last .)) (hasPrefix "requests." (last .)) -}}
  {{- fail (printf "%s: Kubernetes reserves the prefix %s; choose another" (first .) (last .)) -}}
{{- else if gt (len (last .)) 244 -}}
  {{- fail (printf "%s: a prefix has at most 244 characters" (first .)) -}}
{{- end -}}
{{- end -}}

{{/* (list where rails) */}}
{{- define "rdma.checkRails" -}}
{{- $where := first . -}}
{{- $names := list -}}
{{- $ownerOf := dict -}}
{{- range $rail := last . -}}
  {{- $name := include "rdma.railName" .name -}}
  {{- if has $name $names -}}
    {{- fail (printf "%s: %q is named twice" $where $name) -}}
  {{- else if and .planes (hasKey . "selectors") -}}
    {{- fail (printf "%s: %q has both selectors and planes; give each plane its own selectors" $where $name) -}}
  {{- end -}}
  {{- $names = append $names $name -}}
  {{- range $plane, $pf := .planes | default (list .) -}}
    {{- $owner := ternary (printf "plane %d of %q" $plane $name) (quote $name) (hasKey $rail "planes") -}}
    {{- range ternary .selectors (list (.selectors | default dict)) (kindIs "slice" .selectors) | default (list dict) -}}
      {{- if not (omit . "isRdma" "needVhostNet" | values | compact) -}}
        {{- fail (printf "%s: %s needs selectors that choose its PF, such as {pfNames: [ens1f0np0]}" $where $owner) -}}
      {{- end -}}
    {{- end -}}
    {{- with get $ownerOf (toJson .selectors) -}}
      {{- fail (printf "%s: %s and %s select the same PF" $where . $owner) -}}
    {{- end -}}
    {{- $_ := set $ownerOf (toJson .selectors) $owner -}}
    {{- include "rdma.checkSelectors" (list (printf "%s: %s" $where $owner) .selectors "a rail") -}}
  {{- end -}}
{{- end -}}
{{- include "rdma.checkBridges" . -}}
{{- end -}}

{{/* (list where rails). With several software planes, each has a bridge <name>p<plane>. */}}
{{- define "rdma.checkBridges" -}}
{{- $railOf := dict -}}
{{- range $rail := last . -}}
  {{- with .bridge -}}
    {{- $name := include "rdma.railName" $rail.name -}}
    {{- $where := printf "%s: %q: bridge" (first $) $name -}}
    {{- if eq (toString $rail.eswitch) "legacy" -}}
      {{- fail (printf "%s: with \"eswitch: legacy\", VFs have no representors to put on it; use switchdev" $where) -}}
    {{- else if eq .name "br-xplane" -}}
      {{- fail (printf "%s: br-xplane belongs to NVIDIA's own service; name the rail's bridge" $where) -}}
    {{- end -}}
    {{- $count := ternary 1 (len ($rail.planes | default (list 1))) (eq (toString $rail.multiplane) "hardware") -}}
    {{- range until $count -}}
      {{- $bridge := ternary $rail.bridge.name (printf "%sp%d" $rail.bridge.name .) (eq $count 1) -}}
      {{- if gt (len $bridge) 15 -}}
        {{- fail (printf "%s: the first plane's, %s, would be longer than 15 characters; use at most 13" $where $bridge) -}}
      {{- else if hasKey $railOf $bridge -}}
        {{- fail (printf "%s: rail %q has %s already, and a bridge has one uplink" $where (get $railOf $bridge) $bridge) -}}
      {{- end -}}
      {{- $_ := set $railOf $bridge $name -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list where selectors owner). An owner that is named takes only whole PFs. */}}
{{- define "rdma.checkSelectors" -}}
{{- $where := first . -}}
{{- $selectors := index . 1 | default list -}}
{{- $owner := last . -}}
{{- range ternary $selectors (list $selectors) (kindIs "slice" $selectors) -}}
  {{- if and $owner .auxTypes -}}
    {{- fail (printf "%s: auxTypes chooses subfunctions, but %s takes whole PFs" $where $owner) -}}
  {{- end -}}
  {{- range $choice := concat (.pfNames | default list) (.rootDevices | default list) -}}
    {{- if and $owner (contains "#" .) -}}
      {{- fail (printf "%s: %q chooses VFs, but %s takes whole PFs; remove the range" $where . $owner) -}}
    {{- end -}}
    {{- range $count, $range := regexFind "#.*" . | trimPrefix "#" | splitList "," -}}
      {{- $ends := splitList "-" (nospace .) -}}
      {{- if and (contains "#" $choice) (or (ge $count 256) (not (regexMatch "^ *[0-9]{1,9} *(- *[0-9]{1,9} *)?$" .))) -}}
        {{- fail (printf "%s: %q: expected up to 256 VF numbers or ranges after #, such as 0,2-7" $where $choice) -}}
      {{- else if gt (atoi (first $ends)) (atoi (last $ends)) -}}
        {{- fail (printf "%s: the range %s of %q runs backwards" $where . $choice) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list values pool), once the pool has its full name. */}}
{{- define "rdma.checkPool" -}}
{{- $pool := last . -}}
{{- $where := printf "pool %s" $pool.resourceName -}}
{{- $shared := eq $pool.mode "shared" -}}
{{- $allocation := $pool.allocation | default "spread" -}}
{{- $rails := $pool.rails | default list -}}
{{- $problem := "" -}}
{{- if not (regexMatch "/.{0,62}[A-Za-z0-9]$" $pool.resourceName) -}}
  {{- $problem = "with appendRails, the name must still have at most 63 characters and end in a letter or digit" -}}
{{- else if and $pool.appendRails (not $rails) -}}
  {{- $problem = "appendRails needs rails" -}}
{{- else if ne (len $rails) (len (uniq $rails)) -}}
  {{- $problem = printf "rails: one of %s is named twice" (join ", " $rails) -}}
{{- else if and $pool.rdmaHcaMax (not $shared) -}}
  {{- $problem = printf "rdmaHcaMax counts a shared pool's slots, but mode is %s" $pool.mode -}}
{{- else if and $pool.deviceClass (ne (toString $pool.api) "dra") -}}
  {{- $problem = "deviceClass needs \"api: dra\"" -}}
{{- else if and $pool.strict (ne $allocation "gpu") -}}
  {{- $problem = "strict needs \"allocation: gpu\"" -}}
{{- else if and $shared (not (has $allocation (list "spread" "gpu"))) -}}
  {{- $problem = printf "allocation %s does not go with mode shared, where each slot gives every PF" $allocation -}}
{{- else if and (hasKey $pool "network") $pool.multus -}}
  {{- $problem = "give multus or network, not both: a pool is attached in one way" -}}
{{- else if and (hasKey $pool "network") (not (first .).cni.join) -}}
  {{- $problem = "its network is attached only with cni.join=true; set that, or give multus in place of network" -}}
{{- else if and (pick $pool "subnet" "railSubnets" "routed") (not (pick $pool "multus" "network")) -}}
  {{- $problem = "subnet, railSubnets and routed are for a network; add multus or network" -}}
{{- end -}}
{{- with $problem -}}
  {{- fail (printf "%s: %s" $where .) -}}
{{- end -}}
{{- include "rdma.checkPrefix" (list $where (dir $pool.resourceName)) -}}
{{- include "rdma.checkSelectors" (list $where $pool.selectors (ternary "" (printf "a %s pool" $pool.mode) (eq $pool.mode "sriov"))) -}}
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

{{/* Takes all the pools. */}}
{{- define "rdma.checkSlots" -}}
{{- $slots := 0 -}}
{{- range . -}}
  {{- $slots = add $slots (ternary (.rdmaHcaMax | default 63) 0 (eq .mode "shared")) -}}
{{- end -}}
{{- if gt $slots 100000 -}}
  {{- fail (printf "pools: the shared pools have %d slots together, and the limit is 100000; lower their rdmaHcaMax" $slots) -}}
{{- end -}}
{{- end -}}

{{/* (list values pool) */}}
{{- define "rdma.checkRailsExist" -}}
{{- $pool := last . -}}
{{- $names := $pool.rails | default list -}}
{{- range dig "network" "rails" list $pool -}}
  {{- $names = append $names .rail -}}
{{- end -}}
{{- with include "rdma.missingRail" (list (first .) $names) -}}
  {{- fail (printf "pool %s needs %s" $pool.resourceName .) -}}
{{- end -}}
{{- end -}}

{{/* (list values names): which of these rails some nodes cannot have, or nothing. */}}
{{- define "rdma.missingRail" -}}
{{- $values := first . -}}
{{- $groups := $values.nodeGroups | default list -}}
{{- /* With groups and no top-level rails, every node is taken to be in a group. */ -}}
{{- if or $values.rails (not $groups) -}}
  {{- $groups = prepend $groups (dict "rails" $values.rails) -}}
{{- end -}}
{{- $missing := list -}}
{{- range $group := $groups -}}
  {{- $key := ternary (printf "the rails of node group %s" .name) "rails" (hasKey . "name") -}}
  {{- $listed := list -}}
  {{- range .rails -}}
    {{- $listed = append $listed (include "rdma.railName" .name) -}}
  {{- end -}}
  {{- range last $ -}}
    {{- if and $listed (not (has . $listed)) -}}
      {{- $missing = append $missing (printf "rail %q, which is not listed in %s" . $key) -}}
    {{- else if not (or $listed (regexMatch "^([1-9]|[12][0-9]|3[0-2])$" .)) -}}
      {{- $missing = append $missing (printf "rail %q, but rails that are found are named 1 to 32; list it in %s" . $key) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- first $missing | default "" -}}
{{- end -}}
