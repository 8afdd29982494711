// Appended to a user's source to learn what the driver does not know: the types of parameters, members and variables.
// Each fact instantiates one variable, whose mangled name in the PTX spells it out.

template <int Number, unsigned long long Offset, unsigned long long Bytes, class Type>
__device__ int bc_fact;

// A kernel's parameters, numbered from the end.
__device__ inline void bc_visit(void (*)()) {}

template <class First, class... Rest>
__device__ void bc_visit(void (*)(First, Rest...)) {
    bc_fact<sizeof...(Rest), 0, sizeof(First), First> = 1;
    bc_visit(static_cast<void (*)(Rest...)>(nullptr));
}

template <int Index, class Kernel>
struct bc_parameter;

template <class First, class... Rest>
struct bc_parameter<0, void (*)(First, Rest...)> {
    using type = First;
};

template <int Index, class First, class... Rest>
struct bc_parameter<Index, void (*)(First, Rest...)> : bc_parameter<Index - 1, void (*)(Rest...)> {};

template <unsigned long long Offset>
struct bc_offset {};

// Defines bc_member_<number><T>(0), which states nothing if T has no such member. NVRTC has no offsetof.
#define BC_MEMBER(number, path)                                                                                    \
    template <class T>                                                                                             \
    __device__ auto bc_member_##number(int) -> decltype(void(bc_offset<__INTADDR__(&((T*)0)->path)>())) {          \
        bc_fact<number, __INTADDR__(&((T*)0)->path), sizeof(((T*)0)->path), decltype(((T*)0)->path)> = 1;          \
    }                                                                                                              \
    template <class T>                                                                                             \
    __device__ void bc_member_##number(long) {}
