/* Tells `unpack` and `collect` where the inputs and the results are. */
#include "model/backends/cuda/program/assembly.h"
#include "model/plan/layout.h"

/* A result that is not row-major is first copied so. */
static DevicePort port_of(Assembly *assembly, const Operand *operand, const Tensor *tensor) {
    DeviceTensor place = assembly_tensor(assembly, operand);
    if (tensor_count(tensor) > 0 && !layout_is_packed(&operand->view, &ORDER_ROW_MAJOR)) {
        DeviceTensor copy = {assembly_reserve(assembly, tensor_bytes(tensor)), (int32_t)tensor_count(tensor),
                             place.storage};
        assembly_elementwise(assembly, KERNEL_copy, (DeviceTensor[]){copy, place},
                             (View[]){tensor_view(tensor, &copy), operand_view(operand)}, 2);
        place = copy;
    }
    return (DevicePort){.data = place.data,
                        .position_stride = place.position_stride * (int32_t)storage_bytes(place.storage) / 4,
                        .words = (int32_t)(tensor_bytes(tensor) / 4),
                        .room = (int32_t)(record_room(tensor) / 4),
                        .is_float = place.storage == STORAGE_F32};
}

static uint64_t assemble_ports(Assembly *assembly, const Ports *ports, const Operand *operands) {
    void *table = NULL;
    uint64_t address =
        assembly_constant(assembly, NULL, FORM_PLAIN, ports->count * (int64_t)sizeof(DevicePort), &table);
    for (int i = 0; i < ports->count; i++) {
        assembly->needed_by = result_bit(i);
        DevicePort port = port_of(assembly, &operands[i], ports->items[i].tensor);
        if (table)
            ((DevicePort *)table)[i] = port;
    }
    return address;
}

void assemble_results(Assembly *assembly) {
    const Plan *plan = assembly->plan;
    assembly->program->results[assembly->variant] =
        assemble_ports(assembly, &plan->graph->results, plan->results);
}

void assemble_transfers(Assembly *assembly) {
    Program *program = assembly->program;
    const Plan *plan = assembly->plan;
    const PolicyLayout *policy = &program->options.policy;
    program->unpack = (UnpackParams){.inputs = assemble_ports(assembly, &plan->graph->inputs, plan->inputs),
                                     .flags = assembly->flags,
                                     .seeds = assembly->seeds,
                                     .input_count = plan->graph->inputs.count};
    program->collect = (CollectParams){.flags = assembly->flags,
                                       .result_count = plan->graph->results.count,
                                       .policy = policy->result,
                                       .branch_count = policy->branch_count,
                                       .holds_probabilities = policy->holds_probabilities};
    void *sizes = NULL;
    program->collect.branch_sizes =
        assembly_constant(assembly, NULL, FORM_PLAIN, 4 * (int64_t)(policy->branch_count + 1), &sizes);
    for (int i = 0; sizes && i < policy->branch_count; i++)
        ((int32_t *)sizes)[i] = (int32_t)policy->branch_sizes[i];
}
