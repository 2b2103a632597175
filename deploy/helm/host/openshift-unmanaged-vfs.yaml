# Puts 70-rdma-unmanaged-vfs.rules on OpenShift's workers. Applying it reboots them, one at a time.
# A node whose own network runs over a ConnectX VF needs an exception first: see the manual.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 70-worker-rdma-unmanaged-vfs
  labels:
    machineconfiguration.openshift.io/role: worker  # or the role of your GPU nodes' pool
spec:
  config:
    ignition: {version: 3.2.0}
    storage:
      files:
        - path: /etc/udev/rules.d/70-rdma-unmanaged-vfs.rules
          mode: 420
          overwrite: true
          contents:
            # base64 -w0 70-rdma-unmanaged-vfs.rules
            source: "data:text/plain;charset=utf-8;base64,\
              IyBLZWVwcyBOZXR3b3JrTWFuYWdlciBmcm9tIGNvbmZpZ3VyaW5nIFZGIHJlcHJlc2VudG9ycywg\
              YW5kIHRoZSBWRnMgb2YgTlZJRElBIGFkYXB0ZXJzLgojIEEgVkYgdGhhdCByZXR1cm5zIGZyb20g\
              YSBwb2QgaXMgcmVuYW1lZCBhdCBvbmNlLCBzbyBvbmx5IGl0cyBQQ0kgZnVuY3Rpb24ncyBwYXRo\
              IGNhbiBiZSByZWxpZWQgb24uClNVQlNZU1RFTT09Im5ldCIsIEFDVElPTiE9InJlbW92ZSIsIEFU\
              VFJ7cGh5c19wb3J0X25hbWV9PT0icGYqdmYqIiwgRU5We05NX1VOTUFOQUdFRH09IjEiClNVQlNZ\
              U1RFTT09Im5ldCIsIEFDVElPTiE9InJlbW92ZSIsIEFUVFJTe3ZlbmRvcn09PSIweDE1YjMiLCBU\
              RVNUPT0iL3N5cy9idXMvcGNpL2RldmljZXMvJGlkL3BoeXNmbiIsIEVOVntOTV9VTk1BTkFHRUR9\
              PSIxIgo="
