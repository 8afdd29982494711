// Compares a user's C++ function with what Python declared of it, which the linker does not do.
#pragma once

namespace bc::signatures {

// What a caller must know of a type: whether it is a float, and its size or that of what it points to.
template <class T> constexpr int passing = sizeof(T) + 100 * (T(0.5) != T(0));
template <> constexpr int passing<void> = 0;
template <class T> constexpr int passing<T*> = -int(sizeof(T));
template <> constexpr int passing<void*> = -1000;
template <> constexpr int passing<const void*> = -1000;

template <int bytes> struct Item { char content[bytes]; };

template <class A, class B>
constexpr bool alike = passing<A> == passing<B> || (passing<A> < 0 && passing<B> == passing<void*>);

template <class Declared, class Defined> constexpr bool agree = false;
template <class R, class S> constexpr bool agree<R(), S()> = alike<R, S>;
template <class R, class A, class... As, class S, class B, class... Bs>
constexpr bool agree<R(A, As...), S(B, Bs...)> = alike<A, B> && agree<R(As...), S(Bs...)>;
template <class Declared, class S, class... Bs>
constexpr bool agree<Declared, S(Bs...) noexcept> = agree<Declared, S(Bs...)>;

}  // namespace bc::signatures
