#include "plugins.h"

INGOT_EXPORT_PLUGINS(yolo::LeakyRelu, yolo::Upsample)
