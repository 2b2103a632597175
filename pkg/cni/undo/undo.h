/* The one way back: for a failed ADD, DEL, GC and the sweep. Hold the record's lock. */
#pragma once

#include <errno.h>

#include "pkg/common/journal/record.h"

struct undo {
	const char *journal_dir;
	struct netns *host;
	struct netns *pod;    /* if the caller has it open already, else NULL */
	const char *netns;    /* the call's own path to it, or NULL */
	const char *cni_path; /* searched before the record's, or NULL */
	int ipam_wait_ms;     /* 0 for the usual limit */
	bool keeps_leases;    /* calls no IPAM; a record that has leases then gives -EINPROGRESS */
	bool keeps_ports;     /* calls no Open vSwitch; a record that has ports then gives -ETIME */
	const char *ovs_socket; /* for an attachment that has lost its record, or NULL */
};

/* For a run of undos: an Open vSwitch that has timed out once is not waited for again. */
static inline void undo_learn(struct undo *undo, int rc)
{
	undo->keeps_ports |= rc == -ETIME;
}

/*
 * Puts back all that the record describes and this attachment still owns, and removes the record.
 * It goes on after an error, and then leaves the record in the journal for another try.
 */
int undo_record(const struct undo *undo, struct record *record, struct error *err);

/*
 * Undoes some of a live attachment, and leaves its record alone. part is a copy of that record
 * with only the spare links to undo, in their positions, and their leases. Needs undo->pod.
 */
int undo_part(const struct undo *undo, struct record *part, struct error *err);
