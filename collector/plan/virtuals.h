/* Names for virtual functions of a stripped module, from its type information, which stripping leaves.
 * ONNX Runtime's wheels export one function, yet each operator is a class with a Compute method. */
#pragma once

#include "plan/module_file.h"

/* Adds a symbol table to the file, if it is one whose classes are known. */
void virtuals_name(ModuleFile *file);
