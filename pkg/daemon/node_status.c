#include "pkg/daemon/node_status.h"

void node_status_start(struct daemon *daemon)
{
	(void)daemon;
}

void node_status_poll(struct daemon *daemon)
{
	(void)daemon;
}
