// The program that scripts/demo traces.
#include <cstdio>

namespace shop
{

struct Item {
	int cents, count;

	int price() const
	{
		return cents * count;
	}
};

template <int Percent> int with_tax(int cents)
{
	return cents + cents * Percent / 100;
}

int total(const Item *items, int count)
{
	int cents = 0;
	for (int i = 0; i < count; i++)
		cents += items[i].price();
	return with_tax<20>(cents);
}

} // namespace shop

static void print_receipt(int cents)
{
	std::printf("%d.%02d\n", cents / 100, cents % 100);
}

int main()
{
	const shop::Item basket[] = { { 250, 2 }, { 1199, 1 } };
	print_receipt(shop::total(basket, 2));
}
