// Maps each parameter's type to a bit, in the order of the variants of `Declared`, or to 0 for any other type.
template <class> struct benchfleet_type { static const int benchfleet_bit = 0; };
template <> struct benchfleet_type<float> { static const int benchfleet_bit = 1; };
template <> struct benchfleet_type<double> { static const int benchfleet_bit = 2; };
template <> struct benchfleet_type<int> { static const int benchfleet_bit = 4; };
template <> struct benchfleet_type<unsigned> : benchfleet_type<int> {};
template <> struct benchfleet_type<long> : benchfleet_type<int> {};
template <> struct benchfleet_type<unsigned long> : benchfleet_type<int> {};
template <> struct benchfleet_type<long long> : benchfleet_type<int> {};
template <> struct benchfleet_type<unsigned long long> : benchfleet_type<int> {};
template <> struct benchfleet_type<float *> { static const int benchfleet_bit = 8; };
template <> struct benchfleet_type<double *> { static const int benchfleet_bit = 16; };
template <class Pointee> struct benchfleet_type<const Pointee *> : benchfleet_type<Pointee *> {};

template <int, class> struct benchfleet_parameter : benchfleet_type<void> {};
template <class First, class... Rest>
struct benchfleet_parameter<0, void (*)(First, Rest...)> : benchfleet_type<First> {};
template <int Index, class First, class... Rest>
struct benchfleet_parameter<Index, void (*)(First, Rest...)> : benchfleet_parameter<Index - 1, void (*)(Rest...)> {};
