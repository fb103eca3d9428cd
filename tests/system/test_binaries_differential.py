"""On optimized C++, every byte of every function gets llvm-symbolizer's answer."""

import pytest

from harness.answers import compare
from harness.toolchain import function_ranges, run

SOURCES = {
    "src/index.h": """
        #include <map>
        #include <string>
        #include <vector>
        template <typename Key, unsigned Limit> class Index {
        public:
            void add(const Key &key, int place)
            {
                if (places_[key].size() == Limit)
                    throw key;
                places_[key].push_back(place);
            }
            template <typename Visit> void each(Visit visit) const
            {
                for (const auto &[key, places] : places_)
                    visit(key, places.size());
            }
        private:
            std::map<Key, std::vector<int>> places_;
        };
        std::vector<std::string> rank(const Index<std::string, 8> &words);
    """,
    "src/rank.cc": """
        #include <algorithm>
        #include "index.h"
        std::vector<std::string> rank(const Index<std::string, 8> &words)
        {
            std::vector<std::string> ranked;
            words.each([&](const auto &word, size_t count) {
                ranked.push_back(std::to_string(count) + word);
            });
            std::sort(ranked.begin(), ranked.end(), std::greater<>());
            return ranked;
        }
    """,
    "src/main.cc": """
        #include <cstdio>
        #include "index.h"
        namespace {
        struct Printer {
            virtual ~Printer() { std::fflush(stdout); }
            virtual void operator()(const std::string &line) const { std::puts(line.c_str()); }
        } printer;
        }
        int main(int argc, char **argv)
        try {
            Index<std::string, 8> words;
            for (int i = 1; i < argc; i++)
                words.add(argv[i], i);
            for (const auto &line : rank(words))
                printer(line);
        } catch (const std::string &word) {
            printer(word);
        }
    """,
}


@pytest.mark.parametrize("compiler", ["g++ -gdwarf-5", "clang++ -gdwarf-5",
                                      "clang++ -gdwarf-4 -flto=thin -fuse-ld=lld"])
def test_agreement_with_llvm_symbolizer(case, compiler):
    case.write(SOURCES)
    case.run(f"{compiler} -std=c++17 -O2 src/*.cc -o program")
    addresses = [address for function in function_ranges(case.program) for address in function]
    assert len(addresses) > 5000
    lines = "".join(f"{address:#x}\n" for address in addresses)
    agreement = compare(addresses, run("llvm-symbolizer-19", "-e", case.program, input=lines),
                        case.client.run("lookup", "-e", case.program, input=lines).stdout)
    assert not agreement.differences, "\n".join(agreement.examples)
