// Appended to a user's source to learn what the driver does not know: the types of parameters, members and variables.
// Each fact instantiates one variable, whose mangled name in the PTX spells it out.
// Every name has a prefix, since the user's macros, such as T, are still defined.

// What a pointer's address must be a multiple of.
template <class BcT, class = void>
struct bc_alignment {
    static constexpr int bc_value = 1;
};

template <class BcT>
struct bc_alignment<BcT*, decltype(void(sizeof(BcT)))> {
    static constexpr int bc_value = alignof(BcT);
};

template <class BcT>
struct bc_alignment<BcT* __restrict__, void> : bc_alignment<BcT*> {};

template <class BcT>
struct bc_alignment<BcT&, void> : bc_alignment<BcT> {};

template <int BcNumber, unsigned long long BcOffset, unsigned long long BcBytes, class BcType,
          int BcAlignment = bc_alignment<BcType>::bc_value>
__device__ int bc_fact;

// A kernel's parameters, numbered from the end.
__device__ inline void bc_visit(void (*)()) {}

template <class BcFirst, class... BcRest>
__device__ void bc_visit(void (*)(BcFirst, BcRest...)) {
    bc_fact<sizeof...(BcRest), 0, sizeof(BcFirst), BcFirst> = 1;
    bc_visit(static_cast<void (*)(BcRest...)>(nullptr));
}

template <int BcIndex, class BcKernel>
struct bc_parameter;

template <class BcFirst, class... BcRest>
struct bc_parameter<0, void (*)(BcFirst, BcRest...)> {
    using bc_type = BcFirst;
};

template <int BcIndex, class BcFirst, class... BcRest>
struct bc_parameter<BcIndex, void (*)(BcFirst, BcRest...)> : bc_parameter<BcIndex - 1, void (*)(BcRest...)> {};

template <unsigned long long BcOffset>
struct bc_offset {};

// Defines bc_member_<number><Struct>(0), which states nothing if that has no such member. NVRTC has no offsetof.
#define BC_MEMBER(number, path)                                                                                    \
    template <class BcT>                                                                                           \
    __device__ auto bc_member_##number(int) -> decltype(void(bc_offset<__INTADDR__(&((BcT*)0)->path)>())) {        \
        bc_fact<number, __INTADDR__(&((BcT*)0)->path), sizeof(((BcT*)0)->path), decltype(((BcT*)0)->path)> = 1;    \
    }                                                                                                              \
    template <class BcT>                                                                                           \
    __device__ void bc_member_##number(long) {}
