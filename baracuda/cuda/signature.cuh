// Appended to a user's source to learn the parameter types of the kernel BC_KERNEL, which the driver does not know.
// Each parameter instantiates one variable, whose mangled name in the PTX spells its position from the end and its type.

template <int FromEnd, class Type>
__device__ int bc_parameter;

__device__ inline void bc_visit(void (*)()) {}

template <class First, class... Rest>
__device__ void bc_visit(void (*)(First, Rest...)) {
    bc_parameter<sizeof...(Rest), First> = 1;
    bc_visit(static_cast<void (*)(Rest...)>(nullptr));
}

extern "C" __global__ void bc_signature() {
    bc_visit(static_cast<decltype(&BC_KERNEL)>(nullptr));
}
