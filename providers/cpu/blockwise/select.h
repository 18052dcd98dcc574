/* Products with weights of 4 or 8 bits that have a scale for each block: IR_PRODUCT_BLOCKWISE. */
#ifndef CPU_BLOCKWISE_SELECT_H
#define CPU_BLOCKWISE_SELECT_H

#include "providers/cpu/kernel.h"

#define cpu_select_blockwise ISA_SYMBOL(cpu_select_blockwise)
cpu_selector cpu_select_blockwise;

#endif
