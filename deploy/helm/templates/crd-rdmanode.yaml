{{- if include "rdma.clusterApi.hasCrd" (list . "rdmanodes.rdma.internal") }}
# A template, since Helm installs crds/ only at the first install and never removes it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rdmanodes.rdma.internal
  labels: {{- include "rdma.labels" . | nindent 4 }}
spec:
  group: rdma.internal
  scope: Cluster
  names: {kind: RdmaNode, listKind: RdmaNodeList, plural: rdmanodes, singular: rdmanode}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Ready, type: boolean, jsonPath: .status.ready}
        - {name: Rails, type: string, jsonPath: .status.healthyRails}
        - {name: Link, type: string, jsonPath: .status.linkType}
        - {name: Free, type: integer, jsonPath: .status.freeDevices}
        - {name: Held, type: integer, jsonPath: .status.heldDevices}
        - {name: Doctor, type: string, jsonPath: .status.worstFinding}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: GPUDirect, type: string, jsonPath: .status.gpudirect, priority: 1}
        - {name: Leaf-Group, type: string, jsonPath: .status.leafGroup, priority: 1}
        - {name: Version, type: string, jsonPath: .status.version, priority: 1}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: The rails, pools and allocations of the Node of this name. Only its daemon writes it.
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              properties:
                version: {type: string, description: "The daemon's version."}
                number: {type: integer, description: "The node's number, which picks its block of addresses."}
                ready: {type: boolean, description: "The node has rails, all are healthy, and devices can be handed out."}
                reason: {type: string, description: "RailsHealthy, RailDegraded, RailDown, NoRails or StateUnwritable."}
                message: {type: string}
                healthyRails: {type: string, description: "Healthy rails of all, such as 7/8."}
                linkType: {type: string, description: "ether, infiniband or mixed."}
                leafGroup: {type: string, description: "Equal on nodes whose rails reach the same leaf switches."}
                gpudirect: {type: string, description: "true, false or unknown. Absent on a node without GPUs."}
                freeDevices: {type: integer, description: "Healthy device IDs that no pod holds. Shared pools count only where no other pool has devices."}
                heldDevices: {type: integer, description: "Device IDs that pods hold, of the same pools."}
                worstFinding: {type: string, description: "The status and ID of the first of the findings, or ok."}
                rails:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      <<: &pf
                        pf: {type: string, description: "The PF's PCI address."}
                        netdev: {type: string}
                        rdmaDevice: {type: string}
                        linkType: {type: string}
                        healthy: {type: boolean}
                        reason: {type: string, description: "Why it is not healthy, such as port-down."}
                        message: {type: string}
                        rateMbps: {type: integer, description: "Absent while the port is not active."}
                        vfs: {type: integer}
                        vfsWanted: {type: integer, description: "The rail's numVfs, where it is set."}
                        vfsReason: {type: string, description: "Why the rail does not have that many."}
                        leaf:
                          type: object
                          description: What the switch says of itself through LLDP.
                          properties: &leaf
                            name: {type: string}
                            chassisID: {type: string}
                            port: {type: string}
                            ttlSeconds: {type: integer}
                        bondLeaves:
                          type: array
                          description: The same for each further port of a bond. An empty entry has heard nothing.
                          items: {type: object, properties: *leaf}
                      degraded: {type: boolean, description: "Some of its planes work, and some do not."}
                      multiplane: {type: string, description: "software or hardware, for a rail that has planes."}
                      planes:
                        type: array
                        items:
                          type: object
                          properties:
                            plane: {type: integer}
                            <<: *pf
                pools:
                  type: array
                  items:
                    type: object
                    properties:
                      resource: {type: string}
                      api: {type: string}
                      mode: {type: string}
                      devices: {type: integer}
                      healthy: {type: integer}
                      free: {type: integer}
                      held: {type: integer}
                      reason: {type: string, description: "Why it offers nothing, or why its first unhealthy device is so."}
                allocations:
                  type: array
                  description: One entry for each function that a container has, and each interface on it.
                  items:
                    type: object
                    properties:
                      pod: {type: string, description: "namespace/name"}
                      podUID: {type: string}
                      container: {type: string}
                      claim: {type: string, description: "The name of the ResourceClaim, in the pod's namespace."}
                      resource: {type: string}
                      function: {type: string}
                      rail: {type: string}
                      plane: {type: integer}
                      interface: {type: string, description: "Its name in the pod."}
                      addresses: {type: array, items: {type: string}}
                      notAligned: {type: string, description: "Why the function is not known to be beside its GPU."}
                      released: {type: boolean, description: "The pod is gone, and the function is not back yet."}
                allocationsOmitted: {type: integer, description: "How many more there are than fit."}
                findings:
                  type: array
                  description: The findings of doctor that are not ok, worst first.
                  items:
                    type: object
                    properties:
                      id: {type: string}
                      subject: {type: string}
                      status: {type: string}
                      message: {type: string}
                      fix: {type: string}
                findingsOmitted: {type: integer, description: "How many more there are than fit."}
                problems:
                  type: array
                  description: What the daemon has refused or cannot finish. Each has raised an event of that reason.
                  items:
                    type: object
                    properties:
                      reason: {type: string}
                      subject: {type: string}
                      message: {type: string}
                      pod: {type: string}
                      podUID: {type: string}
{{- end }}
