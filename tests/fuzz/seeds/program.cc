// Small, so that a mutation soon hits each byte, yet with one of each thing that the indexer reads.
extern "C" int imported(int);
extern int counter;
int counter;

namespace shop
{
template <typename T> struct Till {
	__attribute__((always_inline)) T add(T value)
	{
		return counter += imported(value);
	}
	T total(T value);
};
template <typename T> T Till<T>::total(T value)
{
	while (__builtin_expect(value > 3, 0))
		value = add(value) - add(counter);
	return value;
}
template struct Till<int>;
} // namespace shop

__attribute__((cold, noinline)) static int rare(int value)
{
	return imported(value) + 1;
}

extern "C" int run(int value)
{
	if (value == 7)
		return rare(value) * 2;
	return [](int twice) { return shop::Till<int>().add(twice); }(2 * value);
}
extern "C" int alias(int) __attribute__((alias("run")));
