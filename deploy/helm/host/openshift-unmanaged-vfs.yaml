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
              YW5kIHRoZSBWRnMgb2YgTlZJRElBIGFkYXB0ZXJzLgpTVUJTWVNURU09PSJuZXQiLCBBQ1RJT04h\
              PSJyZW1vdmUiLCBBVFRSe3BoeXNfcG9ydF9uYW1lfT09InBmKnZmKiIsIEVOVntOTV9VTk1BTkFH\
              RUR9PSIxIgpTVUJTWVNURU09PSJuZXQiLCBBQ1RJT04hPSJyZW1vdmUiLCBBVFRSe2RldmljZS92\
              ZW5kb3J9PT0iMHgxNWIzIiwgVEVTVD09ImRldmljZS9waHlzZm4iLCBFTlZ7Tk1fVU5NQU5BR0VE\
              fT0iMSIK"
