/* What the host's files tell of its container runtime. */
#pragma once

#include <stdbool.h>

#define CONTAINERD_CONFIG "/etc/containerd/config.toml"

enum cdi_setting { CDI_UNKNOWN, CDI_OFF, CDI_ON };

bool runtime_is_crio(const char *host_root);

/* What CONTAINERD_CONFIG says. It is a hint: the runtime may have been started with another. */
enum cdi_setting runtime_containerd_cdi(const char *host_root);
