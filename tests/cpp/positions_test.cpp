#include "io/tables/positions.hpp"

#include <gtest/gtest.h>

#include "etendue/error.hpp"

namespace etendue {
namespace {

TEST(Positions, AreReadAsPeopleSaveThem) {
  for (const char* text : {
           "12.5 30\n7 8.25",
           "# stars near x and y\n\n12.5\t30 # bright\r7  8.25 \r",
           "\xEF\xBB\xBFid,Y,X\r\n\"a, b\",30,12.5\r\n,8.25,7\r\n,,\r\n",
           "Night 3, field 2\n\nname;x (px);y (px)\nSN 1;12,5;30\nSN 2;7;8,25\n",
           "note,x,y\n\"two\nlines\",12.5,30\n3\" off,7,8.25\n",
           "# mag x y\n17 12.5 30\n18 7 8.25\n",
           "# 1 NUMBER Running\n# 2 X_IMAGE [pixel]\n# 3 Y_IMAGE [pixel]\n1 13.5 31\n2 8 9.25\n",
           "# 1 NUMBER\n# 2 XPSF_IMAGE\n# 3 YPSF_IMAGE\n1 13.5 31\n2 8 9.25\n",
           "# 1 X_IMAGE\n# 2 Y_IMAGE\n# 3 FLUX_APER\n13.5 31 5 6 7\n8 9.25 5 6 7\n",
           "XCENTER YCENTER\n13.5 31\n8 9.25\n",
           "# y [px] x [px]\n30 12.5\n8.25 7\n",
           "# 2024 run_3\n12.5 30\n7 8.25\n",
           "# converted from RA and Dec\n# x y\n12.5 30 a\n7 8.25 b\n",
           "# x y\n12.5 30 a\n7 8.25 b\n",
           "| xcentroid | ycentroid |\n|---|---|\n| 12.5 | 30 |\n| 7 | 8.25 |\n",
           "x,y,ra,dec\n12.5,30,nan,nan\nx,y,ra,dec\n7,8.25,nan,nan\n",
       }) {
    const io::PositionList list = io::parse_positions(text);
    std::vector<double> values;
    for (const auto [x, y] : list.pixels) values.insert(values.end(), {x, y});
    EXPECT_EQ(values, (std::vector{12.5, 30.0, 7.0, 8.25})) << text;
    EXPECT_TRUE(list.sky.empty() && list.sky_problem.empty()) << text;
  }
}

TEST(Positions, MayBeOnTheSky) {
  const io::PositionList list = io::parse_positions("DEJ2000\tRAJ2000\n\u221240.5\t10.25\n");
  ASSERT_EQ(list.sky.size(), 1U);
  EXPECT_EQ(std::pair(list.sky[0].x, list.sky[0].y), std::pair(10.25, -40.5));
  EXPECT_TRUE(list.pixels.empty());
}

TEST(Positions, WithSomeSkyPlacesMissingSayWhich) {
  for (const char* text :
       {"x,y,ra,dec\n1,2,,\n3,4,5,6\n", "x,y,ra,dec\n1,2,10:00:23,+32:11:42\n"}) {
    const io::PositionList list = io::parse_positions(text);
    EXPECT_TRUE(list.sky.empty());
    EXPECT_TRUE(list.sky_problem.starts_with("line 2")) << text;
  }
}

TEST(Positions, ThatAreAmbiguousAreRefused) {
  using namespace std::string_view_literals;
  const std::initializer_list<std::pair<std::string_view, const char*>> cases = {
      {"", "no positions"},
      {"1 2\n3\n", "line 2"},
      {"x,y\n1,nan\n", "line 2"},
      {"x,y\n1,2\n#N/A,3\n", "line 3"},
      {"x,y\n1,5,2,5\n", "4 fields"},
      {"x;y\n1,234;56\n", "thousands"},
      {"name x y\nSN 1 20 30\n", "4 fields"},
      {"1 20 30\n2 40 50\n3 60 70\n", "counts the rows"},
      {"ra,dec\n10:20:30,+05:06:07\n", "decimal degrees"},
      {"# ra dec\n150.1 32.2 SN1\n", "names columns"},
      {"# id x y\n7 20 30 SN1\n", "names columns"},
      {"# 1 X_WORLD\n# 2 Y_WORLD\n150.1 32.2\n", "names columns"},
      {"# id x y flux note\n7 20 30 5\n", "names columns"},
      {"# y x flux\n20 30\n", "names columns"},
      {"# pixel x y (zero-based)\n20 30 17\n", "names columns"},
      {"x [deg] y [deg]\n1 2\n", "angles"},
      {"# x [deg] y [deg]\n1 2 3\n", "angles"},
      {"10 00 23.96 32 11 42.6\n", "hours"},
      {"10 00 23.96 +32 11 42.6\n", "hours"},
      {"x (arcsec),y (arcsec)\n1,2\n", "angles"},
      {"\xFF\xFEx\0,\0y\0"sv, "UTF-8"}};
  for (const auto& [text, words] : cases) {
    try {
      io::parse_positions(text);
      ADD_FAILURE() << text;
    } catch (const DataError& error) {
      EXPECT_NE(std::string_view(error.what()).find(words), std::string_view::npos) << error.what();
    }
  }
}

}  // namespace
}  // namespace etendue
