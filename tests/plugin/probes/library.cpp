#include "probes.h"

INGOT_EXPORT_PLUGINS(probes::Scale, probes::Counting, probes::Waiting, probes::Faulty, probes::Pick)
