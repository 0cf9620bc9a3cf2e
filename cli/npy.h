#pragma once

#include "base/npy.h"
