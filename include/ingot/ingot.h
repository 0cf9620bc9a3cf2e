#pragma once

#include <ingot/context.h>
#include <ingot/device.h>
#include <ingot/engine.h>
#include <ingot/error.h>
#include <ingot/generator.h>
#include <ingot/network.h>
#include <ingot/options.h>
#include <ingot/plugin.h>
#include <ingot/tensor.h>
#include <ingot/version.h>
