/* Putting ports on bridges and taking them off. */
#pragma once

#include "pkg/common/ovsdb/port.h"

/*
 * Adds the ports, which all have one owner and one holder, in one transaction, and waits until
 * ovs-vswitchd has taken them. After an error some may be there, or may yet appear, until
 * ovs_remove_ports has succeeded.
 */
int ovs_add_ports(struct ovsdb *db, const struct ovs_ports *ports, struct error *err);

/*
 * Removes the ports that have this owner and this holder: the one of that name, or all for NULL.
 * No earlier ovs_add_ports for the holder can take effect afterwards.
 * It gives ovs-vswitchd a second to follow, and succeeds without it.
 */
int ovs_remove_ports(struct ovsdb *db, const char *owner, const char *holder, const char *name,
		     struct error *err);

/*
 * These add to a list of operations, and take the two rows over. The port gets its interface's
 * name. The first returns the port's UUID, for a bridge that is made in the same list.
 */
json_t *change_insert_port(json_t *operations, json_t *port, json_t *interface);
void change_add_port(json_t *operations, const char *bridge, json_t *port, json_t *interface);
void change_remove_port(json_t *operations, const char *uuid);

/* Takes the operations over and commits them. *serial gets what change_await needs. */
int change_commit(struct ovsdb *db, json_t *operations, long long *serial, struct error *err);

/* Gives ovs-vswitchd the connection's wait_ms more, and fails unless it has taken each port. */
int change_await(struct ovsdb *db, long long serial, const struct ovs_ports *ports,
		 struct error *err);
