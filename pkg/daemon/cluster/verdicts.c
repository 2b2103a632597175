#include "pkg/daemon/cluster/verdicts.h"

#include "pkg/daemon/cluster/fields.h"

/* A warning, such as one of a translating IOMMU, leaves it open whether the direct path works. */
static const char *judge_gpudirect(const struct findings *findings)
{
	static const char *ids[] = { "gpudirect-rdma", "acs", "iommu", "gpu-distance" };
	const struct strings checks = { ids, ARRAY_SIZE(ids) };
	enum finding_status worst = FINDING_OK;
	bool examined = false;

	for_each(finding, findings->items, findings->count) {
		if (!strings_have(&checks, finding->id))
			continue;
		examined = true;
		if (finding->status > worst)
			worst = finding->status;
	}
	if (!examined)
		return NULL;
	if (worst == FINDING_OK)
		return "true";
	return worst == FINDING_FAIL ? "false" : "unknown";
}

static void describe_finding(const struct finding *finding, json_t *entry)
{
	json_put_text(entry, "id", finding->id);
	json_put_brief(entry, "subject", finding->subject);
	json_put_text(entry, "status", finding_status_name(finding->status));
	json_put_brief(entry, "message", finding->message);
	json_put_brief(entry, "fix", finding->fix);
}

json_t *verdicts_of(const struct findings *findings)
{
	json_t *verdicts = must(json_object());
	scoped(mem) char *worst = NULL;
	size_t count = 0;

	for (enum finding_status status = FINDING_FAIL; status > FINDING_OK; status--) {
		for_each(finding, findings->items, findings->count) {
			if (finding->status != status || ++count > VERDICTS_MAX_FINDINGS)
				continue;
			describe_finding(finding, json_append_object(verdicts, "findings"));
			if (!worst)
				worst = xprintf("%s: %s", finding_status_name(status), finding->id);
		}
	}
	if (count > VERDICTS_MAX_FINDINGS)
		json_put_int(verdicts, "findingsOmitted", (long long)count - VERDICTS_MAX_FINDINGS);
	json_put_text(verdicts, "worstFinding", str_or(worst, "ok"));
	json_put_text(verdicts, "gpudirect", judge_gpudirect(findings));
	return verdicts;
}

json_t *verdicts_recall(const json_t *status)
{
	static const char *const keys[] = { "findings", "findingsOmitted", "worstFinding",
					    "gpudirect" };
	json_t *verdicts = must(json_object());

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (json_object_get(status, keys[i]))
			json_object_set(verdicts, keys[i], json_object_get(status, keys[i]));
	}
	return verdicts;
}
