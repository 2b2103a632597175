/* Rails: which PF ports serve which GPUs. Pure functions of their arguments. */
#pragma once

#include "pkg/daemon/model/config/config.h"
#include "pkg/daemon/model/rails/switching.h"

/* Nearest first. The names are those of nvidia-smi topo -m. */
enum distance { DISTANCE_PIX, DISTANCE_PXB, DISTANCE_PHB, DISTANCE_NODE, DISTANCE_SYS };

const char *distance_name(enum distance distance);

/* A provider's NCCL topology XML, which overrides the PCIe tree. */
struct topology;

/* The result lives in the arena. An error names the file. */
int topology_load(const char *path, struct arena *arena, const struct topology **out,
		  struct error *err);

enum {
	TOPOLOGY_MAX_BYTES = 1024 * 1024,
	TOPOLOGY_MAX_DEPTH = 32,
	TOPOLOGY_MAX_DEVICES = 4096,
};

/* The same from memory. An error names the line. Input past a limit gives -EFBIG. */
int topology_parse(const char *bytes, size_t len, struct arena *arena, const struct topology **out,
		   struct error *err);

/* Whether the file places this device, or another function of the same card. */
bool topology_places(const struct topology *topology, const char *pci_address);

/* To the card's Data Direct function if that is on the GPU's switch. topology may be NULL. */
enum distance gpu_distance(const struct topology *topology, const struct gpu *gpu,
			   const struct function *function);

/* The best rate that a port has shown while it was active with this link type. */
struct best_rate {
	int mbps; /* 0 if it has shown none */
	enum link_type link_type;
};

/* What the ledger keeps of a plane, so that names survive restarts and dead ports. */
struct rail_memory {
	const char *name;
	const char *pf_address;
	int port;
	struct best_rate rate;
	int plane;
};

#define GUESS_FIX                                                                                  \
	"list the rails with the \"gpus\" of each, or name the provider's \"topologyFile\""

/* One of a rail's GPUs, which might as well have been given another rail. */
struct guess {
	const struct gpu *gpu;
	const char *text;
};

/* One PF port of a rail. */
struct plane {
	const struct rail *rail;
	int number;             /* from 0 */
	const char *title;      /* for messages: "rail 2 plane 1", or "rail 2" for its only one */
	const char *pf_address; /* NULL if a listed plane has never matched a PF */
	const struct function *pf; /* NULL while absent. In a guest, a VF whose PF is hidden. */
	int port;
	struct best_rate rate;
	const struct plane_config *setup; /* NULL on a rail that was found */
	const char *problem;              /* why pf is NULL */
	struct switching switching;
};

struct rail {
	const char *name;
	int place;            /* among the node's rails, from 0 */
	struct plane *planes; /* at least one */
	size_t plane_count;
	const struct gpu **gpus;
	size_t gpu_count;
	struct guess *guesses;
	size_t guess_count;
	const struct rail_config *setup; /* NULL for a rail that was found */
	const char *tie;                 /* says which choice the tree could not decide, or NULL */
};

struct rails {
	struct rail *items; /* in rail order */
	size_t count;
	struct plane *planes; /* those of every rail, in order */
	size_t plane_count;
	const struct topology *topology;
};

static inline bool rail_has_planes(const struct rail *rail)
{
	return rail->plane_count > 1;
}

/* Whether the adapter spreads one function's traffic over several planes. */
static inline bool rail_balances_in_hardware(const struct rail *rail)
{
	return rail_has_planes(rail) && rail->setup &&
	       rail->setup->multiplane == MULTIPLANE_HARDWARE;
}

/* How many planes, from the first, give a unit a function. It is 1 for NULL. */
static inline size_t rail_width(const struct rail *rail)
{
	return rail && !rail_balances_in_hardware(rail) ? rail->plane_count : 1;
}

/* False for the further planes of a "hardware" rail, which only carry the first one's traffic. */
static inline bool plane_is_offered(const struct plane *plane)
{
	return (size_t)plane->number < rail_width(plane->rail);
}

/* Whether the two would belong to one strand, if they were on different planes of a rail. */
static inline bool function_is_like(const struct function *a, const struct function *b)
{
	return a->kind == b->kind && a->index == b->index;
}

/* Its first plane that has a PF, else its first. */
const struct plane *rail_first_present(const struct rail *rail);

/* Whether pods are told this plane's number, since they have functions on others too. */
static inline bool plane_is_told(const struct plane *plane)
{
	return plane && rail_width(plane->rail) > 1;
}

/* Fills in rails->planes, the rails' places, and each plane's rail and title. */
void rails_link(struct rails *rails, struct arena *arena);

struct rail_inputs {
	const struct inventory *inventory;
	const struct config *config;
	const struct topology *topology; /* or NULL */
	const struct rail_memory *memory;
	size_t memory_count;
};

/*
 * *out lives in the arena and points into the inventory, the config and the topology, never into
 * the memory. Gives -EINVAL, naming the rails, if a listed plane matches several PFs or two match
 * one.
 */
int rails_compute(const struct rail_inputs *inputs, struct arena *arena, struct rails *out,
		  struct error *err);

const struct rail *rails_find(const struct rails *rails, const char *name);

/* The plane or the rail of a PF, or of a VF's or subfunction's PF; or NULL. */
const struct plane *rails_plane_of(const struct rails *rails, const struct function *function);
const struct rail *rails_of(const struct rails *rails, const struct function *function);

/* Whether VFs would destroy a hardware bond that the PF is in. */
bool bond_forbids_vfs(const struct inventory *inventory, const struct function *pf);

/* Why the "numVfs" of a plane that has its PF is not applied, in the arena; or NULL. */
const char *plane_vfs_obstacle(const struct inventory *inventory, const struct plane *plane,
			       struct arena *arena);

/* Whether the rail policy has still to create the plane's VFs, and nothing is in its way. */
bool plane_awaits_vfs(const struct inventory *inventory, const struct plane *plane);

/* Whether it will replace the plane's VFs with another number of them, once none is in use. */
bool plane_awaits_resize(const struct inventory *inventory, const struct plane *plane);

/* Whether the GPU is one of the rail's. A GPU can have any number of rails. rail may be NULL. */
bool rail_serves(const struct rail *rail, const struct gpu *gpu);

/* A sentence that says that pairing the two was a guess, and why; or NULL. rail may be NULL. */
const char *rail_guess(const struct rail *rail, const struct gpu *gpu);

/* The first of the GPU's rails, or NULL. */
const struct rail *rails_of_gpu(const struct rails *rails, const struct gpu *gpu);
