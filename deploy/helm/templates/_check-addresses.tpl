{{/*
Refuses address plans that cannot work. The CNI checks a network again, but only the chart sees them
all, and before any pod. "network" is as for "rdma.addAddresses".
*/}}

{{/*
(list model where subnet cut). Subnets may overlap only if they have the same cut, which is empty
where nothing keeps their addresses apart.
*/}}
{{- define "rdma.claimSubnet" -}}
{{- $model := first . -}}
{{- $claim := dict "where" (index . 1) "subnet" (index . 2) "cut" (last .) "prefix" (include "rdma.prefix" (slice . 1 3)) -}}
{{- range $model.subnets -}}
  {{- if and (include "rdma.overlap" (list .prefix $claim.prefix)) (or (not .cut) (ne .cut $claim.cut)) -}}
    {{- fail (printf "%s: subnet %s overlaps %s of %s" $claim.where $claim.subnet .subnet .where) -}}
  {{- end -}}
{{- end -}}
{{- $_ := set $model "subnets" (append $model.subnets $claim) -}}
{{- end -}}

{{/* (list where subnet nodeNetwork bits): each node of nodeNetwork can have 2^bits addresses. */}}
{{- define "rdma.checkNodeNetwork" -}}
{{- $where := first . -}}
{{- $subnet := include "rdma.prefix" (list $where (index . 1)) -}}
{{- $nodes := include "rdma.prefix" (list $where (index . 2)) -}}
{{- if include "rdma.overlap" (list $subnet $nodes) -}}
  {{- fail (printf "%s: subnet %s overlaps the nodes' network %s" $where (index . 1) (index . 2)) -}}
{{- else if lt (include "rdma.hostBits" $subnet | int) (include "rdma.hostBits" $nodes | int | add (last .)) -}}
  {{- fail (printf "%s: subnet %s is too small to give a block to each node of %s; give a larger subnet, or a smaller nodeNetwork" $where (index . 1) (index . 2)) -}}
{{- end -}}
{{- end -}}

{{/* (list network where ipam), for an ipam of type rdma-cni whose keys have been checked. */}}
{{- define "rdma.checkOwnIpam" -}}
{{- $where := index . 1 -}}
{{- $ipam := last . -}}
{{- $keys := list -}}
{{- range $key, $value := omit $ipam "type" -}}
  {{- if ne (toString $value) "false" -}}
    {{- $keys = append $keys $key -}}
  {{- end -}}
{{- end -}}
{{- if or (has "fromHost" $keys) (has "slaac" $keys) -}}
  {{- if gt (len $keys) 1 -}}
    {{- fail (printf "%s: fromHost and slaac each stand alone in an ipam, which has %s" $where (join ", " $keys)) -}}
  {{- else if and (has "fromHost" $keys) (ne (first .).pool.mode "hostdev") -}}
    {{- fail (printf "%s: fromHost is for a PF that is lent to the pod, so it needs \"mode: hostdev\"" $where) -}}
  {{- end -}}
{{- else if not $ipam.ranges -}}
  {{- fail (printf "%s: an ipam of type rdma-cni needs ranges, fromHost or slaac" $where) -}}
{{- end -}}
{{- $earlier := list -}}
{{- range $ipam.ranges -}}
  {{- $subnet := .subnet -}}
  {{- $prefix := include "rdma.prefix" (list $where $subnet) -}}
  {{- range $earlier -}}
    {{- if include "rdma.overlap" (list . $prefix) -}}
      {{- fail (printf "%s: subnet %s overlaps %s" $where $subnet (include "rdma.cidr" .)) -}}
    {{- end -}}
  {{- end -}}
  {{- $earlier = append $earlier $prefix -}}
  {{- range .exclude -}}
    {{- if not (hasPrefix $prefix (include "rdma.prefixOrNothing" (ternary . (include "rdma.hostCidr" .) (contains "/" .)))) -}}
      {{- fail (printf "%s: exclude: %q is not an address or a CIDR within %s" $where . $subnet) -}}
    {{- end -}}
  {{- end -}}
  {{- $range := dict "network" (first $) "where" $where "range" . "routed" (has "routed" $keys) "nodeNetwork" $ipam.nodeNetwork -}}
  {{- include (ternary "rdma.checkTable" "rdma.checkNumberedBlocks" (hasKey . "nodes")) $range -}}
{{- end -}}
{{- end -}}

{{/* (list range nodeNetwork): the host bits of a node's block, as the CNI chooses them. */}}
{{- define "rdma.blockBits" -}}
{{- $range := first . -}}
{{- $prefix := include "rdma.prefixOrNothing" $range.subnet -}}
{{- $hostBits := include "rdma.hostBits" $prefix -}}
{{- if hasKey $range "nodePrefix" -}}
  {{- sub (ternary 32 128 (hasPrefix "4" $prefix)) $range.nodePrefix -}}
{{- else if last . -}}
  {{- sub $hostBits (include "rdma.hostBits" (include "rdma.prefixOrNothing" (last .))) -}}
{{- else -}}
  {{- sub $hostBits 10 | max 4 -}}
{{- end -}}
{{- end -}}

{{/*
Takes a network that has its IPAM configs. Notes how far each of our IPAM's subnets goes, and warns of
a block that its pool is sure to outgrow. Blocks cannot grow later without a drain.
*/}}
{{- define "rdma.noteBlocks" -}}
{{- range $link := prepend (.config.rails | default list) .config -}}
  {{- $rails := ternary (list .rail) $.pool.rails (hasKey . "rail") -}}
  {{- $isOurs := eq (dig "ipam" "type" "" .) "rdma-cni" -}}
  {{- range ternary (dig "ipam" "ranges" list .) list $isOurs -}}
    {{- if and (contains "." .subnet) (not .nodes) -}}
      {{- $bits := include "rdma.blockBits" (list . $link.ipam.nodeNetwork) -}}
      {{- $size := include "rdma.twoTo" $bits | int -}}
      {{- $nodes := sub (include "rdma.hostBits" (include "rdma.prefixOrNothing" .subnet)) $bits | include "rdma.twoTo" -}}
      {{- $_ := set $.model.sizes .subnet (printf "%s blocks of %d addresses" $nodes $size) -}}
      {{- $vfs := include "rdma.listedVfs" (list $.root.Values $rails) | int -}}
      {{- if and (eq $.pool.mode "sriov") (not $.pool.selectors) (or (hasKey $link "rail") (not $.config.rails)) (gt $vfs $size) -}}
        {{- include "rdma.warn" (list $.model (printf "%s: a node has %d addresses of %s for %d VFs. Give a larger subnet, or a shorter nodePrefix." $.where $size .subnet $vfs)) -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list values names): the most VFs that numVfs gives a node on these rails, or with none on all. */}}
{{- define "rdma.listedVfs" -}}
{{- $most := 0 -}}
{{- range prepend ((first .).nodeGroups | default list) (first .) -}}
  {{- $sum := 0 -}}
  {{- range .rails -}}
    {{- if or (not (last $)) (has (include "rdma.railName" .name) (last $)) -}}
      {{- $sum = add $sum .numVfs -}}
    {{- end -}}
  {{- end -}}
  {{- $most = max $most $sum -}}
{{- end -}}
{{- $most -}}
{{- end -}}

{{/* (dict network where range routed nodeNetwork) */}}
{{- define "rdma.checkNumberedBlocks" -}}
{{- $subnet := .range.subnet -}}
{{- $prefix := include "rdma.prefix" (list .where $subnet) -}}
{{- $hostBits := include "rdma.hostBits" $prefix | int -}}
{{- $blockBits := include "rdma.blockBits" (list .range .nodeNetwork) | int -}}
{{- if hasKey .range "nodePrefix" -}}
  {{- if or (gt $blockBits $hostBits) (lt $blockBits 0) -}}
    {{- fail (printf "%s: nodePrefix %v is not the length of a block within %s" .where .range.nodePrefix $subnet) -}}
  {{- end -}}
{{- else if .nodeNetwork -}}
  {{- /* A flat block of under 4 addresses is a mistake, unless nodePrefix asks for it. */ -}}
  {{- $blockBits = max $blockBits (ternary 0 2 .routed) -}}
{{- else if or .routed (le $hostBits 4) -}}
  {{- fail (printf "%s: give the length of each node's block, as in {subnet: %s, nodePrefix: 31}, or a table of nodes" .where $subnet) -}}
{{- end -}}
{{- if .nodeNetwork -}}
  {{- include "rdma.checkNodeNetwork" (list .where $subnet .nodeNetwork $blockBits) -}}
{{- else if not (include "rdma.clusterApi" .network.root) -}}
  {{- fail (printf "%s: nodes need numbers to share out %s. Set clusterApi.enabled=true, or a nodeNetwork." .where $subnet) -}}
{{- end -}}
{{- if and .routed (not $blockBits) -}}
  {{- fail (printf "%s: a node's block of %s is too small for a pod and its gateway" .where $subnet) -}}
{{- else if hasKey .range "gatewayIndex" -}}
  {{- $size := ternary $blockBits $hostBits .routed | include "rdma.twoTo" | int -}}
  {{- $gateway := int .range.gatewayIndex -}}
  {{- /* Only a link of two addresses has none of its own, and none for broadcast. */ -}}
  {{- $isBroadcast := and (eq (add1 $gateway) $size) (hasPrefix "4" $prefix) -}}
  {{- if or (ge $gateway $size) (and (gt $size 2) (or (not $gateway) $isBroadcast)) -}}
    {{- fail (printf "%s: gatewayIndex %d is not a usable address of a link that has %d" .where $gateway $size) -}}
  {{- end -}}
{{- end -}}
{{- $cut := list .network.where .range .routed .nodeNetwork | toJson -}}
{{- include "rdma.claimSubnet" (list .network.model .where $subnet $cut) -}}
{{- end -}}

{{/* (dict network where range routed nodeNetwork) */}}
{{- define "rdma.checkTable" -}}
{{- $subnet := include "rdma.prefix" (list .where .range.subnet) -}}
{{- range $node, $entry := .range.nodes -}}
  {{- $where := printf "%s, node %s" $.where $node -}}
  {{- $prefix := include "rdma.prefix" (list $where $entry.prefix) -}}
  {{- if not (hasPrefix $subnet $prefix) -}}
    {{- fail (printf "%s: prefix %s is not within subnet %s" $where $entry.prefix $.range.subnet) -}}
  {{- else if and $.routed (eq (include "rdma.hostBits" $prefix) "0") -}}
    {{- fail (printf "%s: prefix %s is too small for a pod and its gateway" $where $entry.prefix) -}}
  {{- end -}}
  {{- with $entry.gateway -}}
    {{- $gateway := include "rdma.prefix" (list $where (include "rdma.hostCidr" .)) -}}
    {{- if not (or (hasPrefix (ternary $prefix $subnet $.routed) $gateway) (hasPrefix "fe80:" (lower .))) -}}
      {{- fail (printf "%s: gateway %s is not within %s" $where . (ternary $entry.prefix $.range.subnet $.routed)) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $.network.model.blocks (printf "%s %s" $prefix $node) (dict "prefix" $prefix "node" $node "where" $where) -}}
{{- end -}}
{{- include "rdma.claimSubnet" (list .network.model .where .range.subnet "table") -}}
{{- end -}}

{{/* Takes the blocks of every table. In the order of their keys, a block comes right before those within it. */}}
{{- define "rdma.checkBlocksApart" -}}
{{- $outer := dict "prefix" "none" -}}
{{- range . -}}
  {{- if not (hasPrefix $outer.prefix .prefix) -}}
    {{- $outer = . -}}
  {{- else if ne $outer.node .node -}}
    {{- fail (printf "%s: prefix %s overlaps %s of %s" .where (include "rdma.cidr" .prefix) (include "rdma.cidr" $outer.prefix) $outer.where) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* (list network ipam), for another plugin that the values name. */}}
{{- define "rdma.checkExternalIpam" -}}
{{- $network := first . -}}
{{- $ipam := last . -}}
{{- if and (eq (toString $ipam.type) "whereabouts") (not $network.multus) -}}
  {{- fail (printf "%s: the ipam whereabouts frees addresses that Multus has not reported; use another, or attach with Multus" $network.where) -}}
{{- else if and (eq (toString $ipam.type) "host-local") (not $ipam.nodeNetwork) -}}
  {{- include "rdma.warn" (list $network.model (printf "%s: host-local without a nodeNetwork gives out the same addresses on every node." $network.where)) -}}
{{- end -}}
{{- end -}}
