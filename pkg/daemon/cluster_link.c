#include "pkg/daemon/cluster_link.h"

void cluster_link_start(struct daemon *daemon)
{
	(void)daemon;
}
