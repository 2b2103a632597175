#include "pkg/daemon/memlock.h"

void memlock_start(struct daemon *daemon)
{
	(void)daemon;
}

void memlock_poll(struct daemon *daemon)
{
	(void)daemon;
}
