// Whether a type of a vendor's header can be called, or read, as a ctypes type says. facts.py writes the latter.
#pragma once
#include <cstddef>
#include <type_traits>

namespace ctypes {

template <std::size_t bytes, bool is_signed> struct Integer;
template <class Ours> struct Pointer;
template <class Ours, std::size_t length> struct Array;
template <class Result, class... Parameters> struct Function;
template <class Theirs, std::size_t bytes> struct Record;  // with no size, it may be the start of theirs
template <std::size_t bytes> struct Words;                 // any struct or union of that size
struct Address;

// A float, a bool, a char and void stand for themselves.
template <class Ours, class Theirs> struct Fits : std::is_same<Ours, Theirs> {};
template <class Ours, class Theirs> constexpr bool fits = Fits<Ours, std::remove_cv_t<Theirs>>::value;

template <class T, std::size_t bytes, class = void> constexpr bool has_size = false;
template <class T, std::size_t bytes> constexpr bool has_size<T, bytes, std::void_t<decltype(sizeof(T))>> = sizeof(T) == bytes;

// A struct of integers is passed as one integer of its size is.
template <std::size_t bytes, bool is_signed, class T> struct Fits<Integer<bytes, is_signed>, T> {
    static constexpr bool value = [] {
        if constexpr (!has_size<T, bytes>) return false;
        else if constexpr (std::is_integral_v<T>) return std::is_signed_v<T> == is_signed || std::is_same_v<T, char>;
        else if constexpr (std::is_class_v<T>) return std::has_unique_object_representations_v<T>;
        else return std::is_enum_v<T> || std::is_union_v<T>;
    }();
};

template <class T> struct Fits<Address, T> : std::is_pointer<T> {};
template <class Ours, class T> struct Fits<Pointer<Ours>, T*> : std::bool_constant<fits<Ours, T>> {};

template <class Ours, std::size_t length, class T> struct Fits<Array<Ours, length>, T> {
    static constexpr bool value = std::extent_v<T> == length && fits<Ours, std::remove_extent_t<T>>;
};

template <class Theirs, std::size_t bytes, class T>
struct Fits<Record<Theirs, bytes>, T> : std::bool_constant<std::is_same_v<Theirs, T> && (!bytes || has_size<T, bytes>)> {};

template <std::size_t bytes, class T>
struct Fits<Words<bytes>, T> : std::bool_constant<(std::is_class_v<T> || std::is_union_v<T>) && has_size<T, bytes>> {};

template <class Result, class... Parameters, class R, class... P>
struct Fits<Function<Result, Parameters...>, R(P...)> {
    static constexpr bool value = [] {
        if constexpr (sizeof...(Parameters) != sizeof...(P)) return false;
        else return (fits<Result, R> && ... && fits<Parameters, P>);
    }();
};

}  // namespace ctypes
